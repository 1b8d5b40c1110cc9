#pragma once

#include <memory>
#include <vector>

#include "core/choice.hpp"
#include "quantized_conv/implicit_gemm.hpp"
#include "quantized_conv/requantization.hpp"

namespace opdock {

/// An 8-bit convolution, which may be grouped, strided and dilated; a fully connected layer is the
/// pointwise case.
///
/// Window: output rows by panels of channels.
class QuantizedConvKernel final : public Kernel {
 public:
  struct Config {
    std::shared_ptr<const QuantizedConvWeights> weights;
    Geometry geometry;
    Requantization requantization;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "quantized_conv"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;
  Range input_rows(Index, Range rows) const override { return config_.geometry.input_rows(rows); }

 private:
  Config config_;
  ImplicitGemm gemm_;
  std::uint32_t flip_ = 0;
  std::vector<std::uint8_t> staged_zeros_;
};

/// A convolution with so few channels that one pixel would leave half a vector idle. If the width
/// is even, two neighbouring pixels count as one with twice the channels.
class PairedConvKernel final : public ChoosingKernel {
 public:
  struct Config {
    std::shared_ptr<const QuantizedConvWeights> weights;
    /// The filters of a pixel and then of the next one, over the window that holds both.
    std::shared_ptr<const QuantizedConvWeights> paired_weights;
    Geometry geometry;
    Requantization requantization;
  };

  static Status validate(const Config& config) {
    return QuantizedConvKernel::validate(plan(config));
  }
  void configure(Config config) { choose<QuantizedConvKernel>(plan(std::move(config))); }

 private:
  static QuantizedConvKernel::Config plan(Config config);
};

}  // namespace opdock
