#pragma once

#include "core/shape.hpp"
#include "float/microkernels.hpp"
#include "float/short_runs.hpp"

namespace opdock {

/// What kernels that normalize each pixel over its channels share. Window: rows of the image.
class NormalizeKernel : public Kernel {
 public:
  struct Config {
    ImageShape shape;
    /// Softmax's beta, or layer normalization's epsilon.
    float parameter = 0;
  };

  static Status validate(const Config& config) { return config.shape.validate(); }
  void configure(Config config);

 protected:
  Range pixels(const Window& window) const {
    return {window.rows.begin * config_.shape.width, window.rows.end * config_.shape.width};
  }

  const FloatMicrokernels* micro_ = nullptr;
  Config config_;
};

class SoftmaxKernel final : public NormalizeKernel {
 public:
  const char* name() const override { return "softmax"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;
};

class LogSoftmaxKernel final : public NormalizeKernel {
 public:
  void configure(Config config);
  const char* name() const override { return "log_softmax"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  ShortRuns short_runs_;
};

/// Inputs: the image, and a scale and a shift for each channel.
class LayerNormKernel : public NormalizeKernel {
 public:
  void configure(Config config);
  const char* name() const override { return "layer_norm"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;
  Range input_rows(Index input, Range rows) const override {
    return input == 0 ? rows : Range{0, 1};
  }

 protected:
  bool centres_ = true;
};

class RmsNormKernel final : public LayerNormKernel {
 public:
  RmsNormKernel() { centres_ = false; }
  const char* name() const override { return "rms_norm"; }
};

}  // namespace opdock
