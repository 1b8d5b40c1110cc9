#pragma once

#include <array>
#include <memory>
#include <vector>

#include "core/kernel.hpp"

namespace opdock {

/// Runs row-wise kernels band by band, so that the tensors between them never leave the cache.
///
/// Each inner tensor has a line buffer, which holds a few of its rows and slides down the image.
/// For each band of the output, the chain works backwards to the rows that every stage must have,
/// and then runs the stages forwards on those of the rows that their buffers still lack. A stage
/// is handed the address that row 0 would have, so it cannot tell a buffer from a whole tensor.
///
/// Threads do not meet: each has its own buffers, and computes again the few rows that it shares
/// with a neighbour. program/chaining.cpp decides which kernels form a chain.
///
/// Window: rows of the last stage's output.
class ChainKernel final : public Kernel {
 public:
  static constexpr Index kMostStages = 32;
  static constexpr Index kMostStageInputs = 8;

  struct Stage {
    std::shared_ptr<const Kernel> kernel;
    /// For each input, the earlier stage that makes it, or -1 for the chain's next input.
    std::vector<Index> sources;
  };
  struct Config {
    std::vector<Stage> stages;
    /// The rows of the output that one pass over the stages makes.
    Index band_rows;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "chain"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;
  double cycles(const Window& window) const override;

 private:
  using RowsByStage = std::array<Range, kMostStages>;

  /// The part of the workspace that holds rows of one inner tensor.
  struct LineBuffer {
    Index offset = 0;
    Index capacity = 0;
  };

  Index last() const { return length(stages_) - 1; }
  RowsByStage rows_needed(Range band) const;
  void run_band(const Operands& operands, Range band, RowsByStage& held,
                const ThreadInfo& thread) const;

  std::vector<Stage> stages_;
  std::vector<LineBuffer> buffers_;
  Index band_rows_ = 1;
  /// Where in the workspace it says which rows the buffers hold, for a window that resumes.
  Index held_offset_ = 0;
};

}  // namespace opdock
