#pragma once

#include <cmath>
#include <vector>

#include "quantized/encoding.hpp"
#include "quantized/weights.hpp"

namespace opdock {

/// The exclusive or that turns a tensor's stored bytes into the values that `micro` multiplies.
inline std::uint32_t staging_flip(const Encoding& input, const QuantizedMicrokernels& micro) {
  return input.flip ^ repeated(micro.signed_values ? 0x80 : 0);
}

/// Adds to each channel's start what the input's zero point owes. Sums wrap on the way to their
/// true value, as they do in the products.
inline void subtract_zero_point(const PackedFilters& filters, const Encoding& input, Range channels,
                                std::int32_t* starts) {
  const auto zero = static_cast<int>(input.zero_point) - (filters.micro().signed_values ? 128 : 0);
  const std::int64_t* sums = filters.sums().data();
  for (Index at = channels.begin; at < channels.end; ++at) {
    starts[at] = static_cast<std::int32_t>(starts[at] - zero * sums[at]);
  }
}

/// How an integer convolution reads its input, and what it does after its sums.
struct Requantization {
  Encoding input;
  /// For each channel, output = (bias + sum) * multiplier. Both that and the sum fit 32 bits.
  std::vector<std::int32_t> bias;
  std::vector<float> multipliers;
  Encoding output;
  SumBounds bounds{};

  Status validate(const PackedFilters* filters, const Geometry& geometry) const {
    OPDOCK_REQUIRE(filters != nullptr, "a convolution needs weights");
    OPDOCK_CHECK(geometry.validate());
    const ImageShape& shape = filters->shape();
    OPDOCK_REQUIRE(shape.height == geometry.y.size && shape.width == geometry.x.size,
                   "the weights do not fit the window");
    OPDOCK_REQUIRE(shape.batch == geometry.output.channels, "the weights do not fit the output");
    OPDOCK_REQUIRE(length(bias) == shape.batch && length(multipliers) == shape.batch,
                   "the bias or the multipliers do not fit the channels");
    return {};
  }

  /// Readies it for the product with `filters`.
  void configure(const PackedFilters& filters) {
    bounds = {filters.micro().takes_float_sums, true};
    for (Index channel = 0; channel < length(bias); ++channel) {
      const double largest = std::abs(1.0 * bias[channel]) + filters.largest_sums()[channel];
      bounds.are_floats &= largest < SumBounds::kSmallSum;
      bounds.fit_16_bits &= largest * std::abs(multipliers[channel]) < SumBounds::kSmallResult;
    }
    for (std::int32_t& start : bias) start += bounds.are_floats ? SumBounds::kFloatOffset : 0;
    subtract_zero_point(filters, input, {0, length(filters.sums())}, bias.data());
    bias.resize(bias.size() + kMostFloatLanes);
    multipliers.resize(bias.size());
  }

  ProductOutput output_at(const Operands& operands, Index channels, Index pixel) const {
    ProductOutput result{};
    result.type = ProductOutput::Type::bytes;
    result.data = operands.output<std::uint8_t>() + pixel * channels;
    result.pixel_stride = channels;
    result.starts = bias.data();
    result.multipliers = multipliers.data();
    result.encoding = output;
    result.bounds = bounds;
    return result;
  }
};

}  // namespace opdock
