#pragma once

#include "core/shape.hpp"
#include "half/microkernels.hpp"

namespace opdock {

/// float32 to float16, rounded to even, or back. Window: rows of the image.
class HalfConversionKernel final : public Kernel {
 public:
  struct Config {
    ImageShape shape;
    bool narrows;
  };

  static Status validate(const Config& config) { return config.shape.validate(); }
  void configure(const Config& config);
  const char* name() const override { return config_.narrows ? "narrow" : "widen"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  const HalfMicrokernels* micro_ = nullptr;
  Config config_;
};

}  // namespace opdock
