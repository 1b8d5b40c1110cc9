#pragma once

#include <optional>

#include "core/choice.hpp"
#include "movement/axes.hpp"
#include "movement/microkernels.hpp"

namespace opdock {

/// Turns [batch, height, width] into [batch, width, height], for elements of 1, 2, 4 or 8 bytes.
/// More generally it permutes any axes, so long as the last one moves: `width` is then the
/// input's last axis, `height` the output's, and the batch is all the others.
///
/// Window: the batch's rows of `height` by the columns of `width`.
class TransposeKernel final : public Kernel {
 public:
  struct Config {
    Index element_size;
    std::vector<Index> shape;
    /// Axis i of the output is axis `axes[i]` of the input.
    std::vector<Index> axes;
  };

  void configure(Config config);
  const char* name() const override { return "transpose"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  void plan_blocks();
  TransposeBlock part_of(const TransposeBlock& matrix, Range rows, Range columns) const;
  bool can_regroup(const TransposeBlock& block) const;
  void run_in_blocks(const TransposeBlock& matrix, std::uint8_t* workspace) const;

  const MovementMicrokernels* micro_ = nullptr;
  Index element_size_ = 0;
  std::vector<Axis> batch_;
  Axis height_{};
  Axis width_{};

  std::optional<Regrouping> regrouping_;
  Index block_rows_ = 0;
  bool prefetch_ = false;
  /// Whether each block is first copied to the workspace.
  bool is_staged_ = false;
};

/// The kernel for any permutation: a transpose, or a copy of runs if the last axis stays.
class PermuteKernel final : public ChoosingKernel {
 public:
  using Config = TransposeKernel::Config;

  static Status validate(const Config& config);
  void configure(Config config);
};

}  // namespace opdock
