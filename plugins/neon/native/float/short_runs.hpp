#pragma once

#include "core/window.hpp"
#include "movement/microkernels.hpp"

namespace opdock {

/// Runs of so few values that combining the lanes of a vector would take longer than filling it.
/// They are transposed, a block at a time, so that each lane works on a run of its own.
class ShortRuns {
 public:
  static constexpr Index kBlockRuns = 144;

  ShortRuns() = default;
  /// It stays unused unless there are many runs, and they have at most `longest` values.
  ShortRuns(Index runs, Index length, Index longest)
      : length_(runs >= kFewestRuns && length <= longest ? length : 0) {}

  bool is_used() const { return length_ > 0; }
  Index workspace_bytes() const { return bytes_of<float>(length_ * kBlockRuns); }

  /// Calls `visit(block)` with the values of those runs in `columns`, as [length][kBlockRuns].
  template <class Visit>
  void for_each_block(const float* input, Range runs, float* columns, Visit visit) const {
    for_each_piece(runs, kBlockRuns, [&](Range block) {
      transpose_floats(*micro_, input + block.begin * length_, length_, block.size(), length_,
                       columns, kBlockRuns);
      visit(block);
    });
  }

  /// Puts a block back as runs.
  void restore(const float* columns, Range block, float* output) const {
    transpose_floats(*micro_, columns, kBlockRuns, length_, block.size(),
                     output + block.begin * length_, length_);
  }

 private:
  static constexpr Index kFewestRuns = 16;

  const MovementMicrokernels* micro_ = &movement_microkernels();
  Index length_ = 0;
};

}  // namespace opdock
