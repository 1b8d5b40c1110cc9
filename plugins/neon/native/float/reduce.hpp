#pragma once

#include "core/shape.hpp"
#include "float/microkernels.hpp"
#include "float/short_runs.hpp"

namespace opdock {

/// Reduces the middle axis of [outer, length, inner], which may be empty.
///
/// Window: `outer` by cache lines of `inner`.
class ReduceKernel final : public Kernel {
 public:
  struct Config {
    Reduction reduction;
    Index outer;
    Index length;
    Index inner;
    /// Whether to divide by the length.
    bool average;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "reduce"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  const FloatMicrokernels* micro_ = nullptr;
  Config config_;
  ShortRuns short_runs_;
};

}  // namespace opdock
