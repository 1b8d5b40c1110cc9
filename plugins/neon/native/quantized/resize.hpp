#pragma once

#include "float/resize.hpp"
#include "quantized/microkernels.hpp"

namespace opdock {

/// Bilinear resizing of an 8-bit image. Only the lines that are being blended are floats.
class QuantizedResizeKernel final : public ResizeKernel {
 public:
  struct Config {
    ImageShape input;
    Index height;
    Index width;
    Sampling sampling;
    Encoding from;
    Encoding to;

    Resizing resizing() const { return {input, height, width, sampling}; }
  };

  static Status validate(const Config& config) { return config.resizing().validate(); }

  void configure(const Config& config) {
    ResizeKernel::configure(config.resizing());
    from_ = config.from;
    to_ = config.to;
    workload_.workspace_bytes += inputs_[0].row_bytes;
    inputs_ = {config.input.extent<std::uint8_t>()};
    output_ = {output_.rows, line_size_};
  }

  const char* name() const override { return "quantized_resize"; }

 private:
  void resize_row(const Operands& operands, Index row, const ThreadInfo& thread,
                  float* line) const override {
    const Index size = inputs_[0].row_bytes;
    auto* reals = reinterpret_cast<float*>(thread.workspace + 2 * line_bytes());
    bytes_->dequantize(operands.input<std::uint8_t>() + row * size, size, from_, reals);
    blend_pixels(reals, line);
  }

  void blend_lines(const float* upper, const float* lower, float weight, const Operands& operands,
                   Index row) const override {
    bytes_->blend_rows(upper, lower, weight, line_size_, to_,
                       operands.output<std::uint8_t>() + row * line_size_);
  }

  const QuantizedMicrokernels* bytes_ = &quantized_microkernels();
  Encoding from_{};
  Encoding to_{};
};

}  // namespace opdock
