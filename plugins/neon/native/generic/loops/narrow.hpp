// From float32 to float16, with no branch, so that a loop over it vectorizes.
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
