#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/broadcast.hpp"
#include "quantized/microkernels.hpp"

namespace opdock {

/// What kernels that turn each element into one element share. Window: rows of the image.
template <class From, class To, class Function>
class MapKernel : public Kernel {
 public:
  struct Config {
    ImageShape shape;
    Function function;
  };

  static Status validate(const Config& config) { return config.shape.validate(); }

  void configure(Config config) {
    config_ = std::move(config);
    const ImageShape& shape = config_.shape;
    inputs_ = {shape.extent<From>()};
    output_ = shape.extent<To>();
    workload_.window = {{0, shape.rows()}};
    workload_.cycles = 3.0 * shape.size() / micro_->lanes;
    workload_.row_wise = true;
  }

  void run(const Operands& operands, const Window& window, const ThreadInfo&) const override {
    const Index row_size = config_.shape.row_size(), first = window.rows.begin * row_size;
    map(config_.function, operands.input<From>() + first, window.rows.size() * row_size,
        operands.output<To>() + first);
  }

 protected:
  virtual void map(const Function& function, const From* input, Index count, To* output) const = 0;

  const QuantizedMicrokernels* micro_ = &quantized_microkernels();

 private:
  Config config_;
};

/// Floats to bytes: the nearest step, ties to even. NaN becomes the zero point.
class QuantizeKernel final : public MapKernel<float, std::uint8_t, Encoding> {
  const char* name() const override { return "quantize"; }
  void map(const Encoding& to, const float* input, Index count,
           std::uint8_t* output) const override {
    micro_->quantize(input, count, to, output);
  }
};

class DequantizeKernel final : public MapKernel<std::uint8_t, float, Encoding> {
  const char* name() const override { return "dequantize"; }
  void map(const Encoding& from, const std::uint8_t* input, Index count,
           float* output) const override {
    micro_->dequantize(input, count, from, output);
  }
};

/// The same two for 16 bits.
class WideQuantizeKernel final : public MapKernel<float, std::uint16_t, WideEncoding> {
  const char* name() const override { return "quantize_wide"; }
  void map(const WideEncoding& to, const float* input, Index count,
           std::uint16_t* output) const override {
    micro_->quantize_wide(input, count, to, output);
  }
};

class WideDequantizeKernel final : public MapKernel<std::uint16_t, float, WideEncoding> {
  const char* name() const override { return "dequantize_wide"; }
  void map(const WideEncoding& from, const std::uint16_t* input, Index count,
           float* output) const override {
    micro_->dequantize_wide(input, count, from, output);
  }
};

/// Any function of one byte, given as its 256 results.
class LookUpKernel final : public MapKernel<std::uint8_t, std::uint8_t, std::string> {
 public:
  static Status validate(const Config& config) {
    OPDOCK_REQUIRE(config.function.size() == 256, "a table must have 256 bytes");
    return MapKernel::validate(config);
  }

 private:
  const char* name() const override { return "look_up"; }
  void map(const std::string& table, const std::uint8_t* input, Index count,
           std::uint8_t* output) const override {
    micro_->look_up(reinterpret_cast<const std::uint8_t*>(table.data()), input, count, output);
  }
};

/// A function of the real values of two 8-bit tensors.
class QuantizedBinaryKernel final : public BroadcastKernel {
 public:
  struct Config {
    BinaryOp op;
    std::vector<Index> a_shape;
    std::vector<Index> b_shape;
    Index rows;
    Encoding a;
    Encoding b;
    Encoding output;
  };

  static Status validate(const Config& config) {
    return validate_shapes(config.a_shape, config.b_shape, config.rows);
  }

  void configure(const Config& config);
  const char* name() const override { return "quantized_binary"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  const QuantizedMicrokernels* micro_ = &quantized_microkernels();
  BinaryOp op_{};
  BinaryEncodings encodings_{};
  std::optional<WeightedSum> sum_;
};

}  // namespace opdock
