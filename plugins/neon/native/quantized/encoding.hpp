#pragma once

#include "core/status.hpp"
#include "quantized/microkernels.hpp"

namespace opdock {

constexpr std::uint32_t repeated(std::uint8_t byte) { return byte * 0x01010101U; }

/// From a tensor's parameters and the bounds of its values, all as stored. Throws
/// std::invalid_argument if any is out of range.
inline Encoding make_encoding(float scale, int zero_point, bool is_signed, int low, int high) {
  const int least = is_signed ? INT8_MIN : 0;
  for (const int value : {zero_point, low, high}) {
    if (value < least || value > least + UINT8_MAX) throw std::invalid_argument("not a byte");
  }
  return {scale, static_cast<float>(zero_point - least), repeated(-least), repeated(low - least),
          repeated(high - least)};
}

inline WideEncoding make_wide_encoding(float scale, int zero_point, bool is_signed) {
  const int least = is_signed ? INT16_MIN : 0;
  if (zero_point < least || zero_point > least + UINT16_MAX) {
    throw std::invalid_argument("the zero point does not fit 16 bits");
  }
  return {scale, zero_point - least, -least};
}

/// The stored byte that stands for zero.
inline std::uint8_t stored_zero(const Encoding& encoding) {
  return static_cast<std::uint8_t>(encoding.zero_point) ^ encoding.flip;
}

}  // namespace opdock
