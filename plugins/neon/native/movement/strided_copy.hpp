#pragma once

#include "movement/axes.hpp"

namespace opdock {

/// Copies a strided view of the input into a dense output: a slice, a reversal, a broadcast, or a
/// transpose that keeps the last axis.
///
/// Window: runs of the output by bytes of a run.
class StridedCopyKernel final : public Kernel {
 public:
  struct Config {
    Index element_size;
    /// The elements of the input, and the view's first one among them.
    Index input_size;
    Index offset;
    std::vector<Index> shape;
    /// In elements; they may be zero or negative.
    std::vector<Index> strides;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "strided_copy"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  /// How many whole lines from `run` on to copy together, a pass for each place in a line. That is
  /// for lines as short as a pixel, which would take longer to find than to copy.
  Index short_lines(Index run, Index end) const;

  Index offset_ = 0;
  /// The axes above the runs; never empty.
  std::vector<Axis> axes_;
};

}  // namespace opdock
