#pragma once

#include <memory>

#include "float/channel_values.hpp"
#include "quantized/encoding.hpp"
#include "quantized_conv/implicit_gemm.hpp"

namespace opdock {

/// A convolution on floats, which are quantized to uint8 over the range that their image has in
/// this run; a fully connected layer is the pointwise case. The sums come out as floats:
/// clamp(sum * scales + bias).
///
/// Inputs: the images, the least value of each, and the greatest. Window: output rows by panels of
/// channels.
class DynamicProductKernel final : public Kernel {
 public:
  struct Config {
    std::shared_ptr<const QuantizedConvWeights> weights;
    Geometry geometry;
    /// For each output channel: the scale of its weights, and its bias.
    ChannelValues<float> scales;
    ChannelValues<float> bias;
    float low;
    float high;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "dynamic_product"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;
  Range input_rows(Index input, Range rows) const override {
    return input == 0 ? config_.geometry.input_rows(rows) : Range{0, 1};
  }

 private:
  /// Quantizes and stages `count` values, or zeros if there are no `reals`.
  void stage(const float* reals, Index count, const Encoding& encoding, std::uint8_t* target) const;

  Config config_;
  const QuantizedMicrokernels* conversions_ = &quantized_microkernels();
  ImplicitGemm gemm_;
  /// Where the product's workspace ends. Starts and multipliers follow it.
  Index product_bytes_ = 0;
};

}  // namespace opdock
