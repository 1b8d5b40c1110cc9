#pragma once

#include <cmath>
#include <vector>

#include "quantized/encoding.hpp"
#include "quantized_conv/weights.hpp"

namespace opdock {

/// The exclusive or that turns a tensor's stored bytes into the values that `micro` multiplies.
inline std::uint32_t staging_flip(const Encoding& input, const QuantizedConvMicrokernels& micro) {
  return input.flip ^ repeated(micro.signed_values ? 0x80 : 0);
}

/// Takes from each channel's start the input's zero point times the sum of its weights. That may
/// wrap around, as may the product after it, and the two still end at the true sum.
inline void subtract_zero_point(const PackedFilters& filters, const Encoding& input, Range channels,
                                std::int32_t* starts) {
  const auto zero = static_cast<int>(input.zero_point) - (filters.micro().signed_values ? 128 : 0);
  const std::int64_t* sums = filters.sums().data();
  for (Index at = channels.begin; at < channels.end; ++at) {
    // Only the low 32 bits count, and without the others the loop can be vectorized.
    const auto product = static_cast<std::uint32_t>(zero) * static_cast<std::uint32_t>(sums[at]);
    starts[at] = static_cast<std::int32_t>(static_cast<std::uint32_t>(starts[at]) - product);
  }
}

/// The largest int32 that stays one as a float.
constexpr double kLargestBiasedSum = 0x1p31 - 0x1p8;
/// From here on, every sum but zero saturates.
constexpr double kLargestMultiplier = 512;

/// Writes a channel's multiplier, and says whether its result fits for products up to `largest`.
inline bool plain_multiplier(std::int32_t bias, double exact, double largest, float& multiplier) {
  const double clamped = exact < kLargestMultiplier ? exact : kLargestMultiplier;
  multiplier = static_cast<float>(clamped);
  return (largest + std::abs(1.0 * bias)) * (clamped > 1 ? clamped : 1) <= kLargestBiasedSum;
}

/// How an integer convolution reads its input, and what it does after its sums.
struct Requantization {
  Encoding input;
  /// For each channel, output = (bias + sum) * multiplier. Both that and the sum fit 32 bits.
  std::vector<std::int32_t> bias;
  std::vector<float> multipliers;
  Encoding output;
  SumBounds bounds{};

  Status validate(Index channels) const {
    OPDOCK_REQUIRE(length(bias) == channels && length(multipliers) == channels,
                   "the bias or the multipliers do not fit the channels");
    return {};
  }

  /// Finds the bounds of the sums with `filters`, and turns the bias into the starts of those sums.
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
