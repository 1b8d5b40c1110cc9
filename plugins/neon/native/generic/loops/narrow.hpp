// Conversions between float32 and float16, with no branch, so that they vectorize.
#pragma once

#include <cstdint>
#include <cstring>

namespace opdock::scalars {

template <class To, class From>
To same_bits(From x) {
  To result;
  std::memcpy(&result, &x, sizeof result);
  return result;
}

inline float from_half(std::uint16_t half) {
  const std::uint32_t size = half & 0x7fffU, sign = (half & 0x8000U) << 16;
  const std::uint32_t normal = (size << 13) + (size >= 0x7c00 ? 0x70000000U : 0x38000000U);
  const auto subnormal = same_bits<std::uint32_t>(static_cast<float>(half & 0x3ff) * 0x1p-24f);
  const std::uint32_t is_subnormal = 0U - (size < 0x400);
  return same_bits<float>(sign | (subnormal & is_subnormal) | (normal & ~is_subnormal));
}

/// Rounds to the nearest, and a tie to the even.
inline std::uint16_t to_half(float x) {
  const auto bits = same_bits<std::uint32_t>(x), size = bits & 0x7fffffffU;
  // The last bit of a sum with one half is worth as much as that of a subnormal float16.
  const auto subnormal = same_bits<std::uint32_t>(same_bits<float>(size) + 0.5f) - 0x3f000000U;
  const std::uint32_t normal = (size - 0x38000000U + 0xfffU + (size >> 13 & 1U)) >> 13;
  const std::uint32_t large = size > 0x7f800000U ? 0x7e00U : size >= 0x47800000U ? 0x7c00U : normal;
  const std::uint32_t is_subnormal = 0U - (size < 0x38800000U);
  return static_cast<std::uint16_t>((bits >> 16 & 0x8000U) | (subnormal & is_subnormal) |
                                    (large & ~is_subnormal));
}

}  // namespace opdock::scalars
