#pragma once

#include "core/shape.hpp"
#include "float/microkernels.hpp"
#include "float/short_runs.hpp"
#include "generic/microkernels.hpp"

namespace opdock {

/// For each pixel, the first channel that holds its greatest or least value. NaN counts only if
/// first.
///
/// Window: rows of the image.
class ArgExtremeKernel final : public Kernel {
 public:
  struct Config {
    Reduction reduction;
    ImageShape shape;
    /// Of the results: 4 or 8.
    Index index_bytes;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "arg_extreme"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  const FloatMicrokernels* micro_ = nullptr;
  const GenericMicrokernels* search_ = &generic_microkernels();
  Config config_;
  ShortRuns short_runs_;
};

}  // namespace opdock
