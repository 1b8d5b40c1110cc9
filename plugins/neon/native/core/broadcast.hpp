#pragma once

#include <cstring>
#include <vector>

#include "core/shape.hpp"
#include "core/walks.hpp"

namespace opdock {

/// What two shapes of one rank broadcast to, if they do.
std::vector<Index> broadcast_shape(std::vector<Index> shape, const std::vector<Index>& other);

/// Refuses unless `shape` has the rank of `target`, and differs from it only by sizes of one.
Status validate_broadcast(const std::vector<Index>& shape, const std::vector<Index>& target);

/// The strides of a dense tensor, in elements, with zero along each axis of size one.
std::vector<Index> broadcast_strides(const std::vector<Index>& shape);

/// What functions of two tensors share. The tensors have the same rank, and broadcast.
///
/// Window: `rows` equal pieces of the output.
class BroadcastKernel : public Kernel {
 public:
  Range input_rows(Index input, Range output_rows) const override {
    return inputs_[input].rows == 1 ? Range{0, 1} : output_rows;
  }

 protected:
  using Sizes = std::vector<Index>;

  /// Runs of this length lose little to their last, partial vector.
  static constexpr Index kLongRun = 512;

  static Status validate_shapes(const Sizes& a_shape, const Sizes& b_shape, Index rows);
  /// Sets all but the cost. Runs of fewer than `short_run` elements are joined where they can be.
  void configure_shapes(const Sizes& a_shape, const Sizes& b_shape, Index rows, Index element_size,
                        Index short_run);

  /// About how many elements the runs have.
  Index run_size() const { return joins_runs_ ? kLongRun : axes_[0].size; }

  /// Calls `visit(runs, output)` for runs that cover the window.
  template <class T, class Visit>
  void for_each_runs(const Operands& operands, const Window& window, const ThreadInfo& thread,
                     Visit visit) const {
    const Axis &inner = axes_[0], &outer = axes_[1];
    const Index row_size = output_.row_bytes / bytes_of<T>(1), end = window.rows.end * row_size;
    for (Index at = window.rows.begin * row_size; at < end;) {
      BinaryRuns<T> runs{{operands.input<T>(0), outer.a_stride, inner.a_stride == 0},
                         {operands.input<T>(1), outer.b_stride, inner.b_stride == 0},
                         1,
                         lesser(inner.size - at % inner.size, end - at)};
      if (runs.count == inner.size) {
        runs.rows = lesser(outer.size - at / inner.size % outer.size, (end - at) / inner.size);
      }
      Index position = at;
      for (const Axis& axis : axes_) {
        runs.a.data += position % axis.size * axis.a_stride;
        runs.b.data += position % axis.size * axis.b_stride;
        position /= axis.size;
      }
      if (joins_runs_ && runs.rows * runs.count > 2 * kLongRun) {
        visit_joined(runs, thread.workspace_as<T>(), operands.output<T>() + at, visit);
      } else {
        visit(runs, operands.output<T>() + at);
      }
      at += runs.rows * runs.count;
    }
  }

 private:
  /// For short runs that all share one operand: that is repeated, so that they join up.
  template <class T, class Visit>
  static void visit_joined(BinaryRuns<T> runs, T* workspace, T* output, Visit visit) {
    const bool shares_a = runs.a.row_stride == 0;
    auto &shared = shares_a ? runs.a : runs.b, &other = shares_a ? runs.b : runs.a;
    const Index size = runs.rows * runs.count;
    std::memcpy(workspace, shared.data, bytes_of<T>(runs.count));
    for (; runs.count < kLongRun; runs.count *= 2) {
      std::memcpy(workspace + runs.count, workspace, bytes_of<T>(runs.count));
    }
    shared.data = workspace;
    other.row_stride = runs.count;
    runs.rows = size / runs.count;
    visit(runs, output);

    const Index done = runs.rows * runs.count;
    other.data += done;
    visit(BinaryRuns<T>{runs.a, runs.b, 1, size - done}, output + done);
  }

  /// A stride is zero where its operand is broadcast.
  struct Axis {
    Index size;
    Index a_stride;
    Index b_stride;
  };

  /// At least two, the fastest first.
  std::vector<Axis> axes_;
  bool joins_runs_ = false;
};

}  // namespace opdock
