// The instruction that integer products are made of. `dot(sums, values, weights)` adds to each
// 32-bit lane the products of one word of values with one word of weights, and never saturates.
//
//   kWordValues     the values in a word
//   Value           their type. Weights are signed, and of the same size
//   Words           a vector with a word for each lane
#pragma once

#include "simd/bytes.hpp"

namespace opdock::OPDOCK_ISA {

#if defined(OPDOCK_SIMD_AVX512)
OPDOCK_INLINE Ints dot_pairs(Ints a, Ints b) {
  return Ints(_mm512_madd_epi16(__m512i(a), __m512i(b)));
}
#elif defined(OPDOCK_SIMD_AVX2)
OPDOCK_INLINE Ints dot_pairs(Ints a, Ints b) {
  return Ints(_mm256_madd_epi16(__m256i(a), __m256i(b)));
}
#endif

#if defined(OPDOCK_SIMD_VNNI)

using Value = std::uint8_t;
using Word = std::int32_t;
using Words = Ints;

OPDOCK_INLINE Ints dot(Ints sums, Words values, Words weights) {
  // With the intrinsics, GCC copies each sum to another register and back.
#if defined(OPDOCK_ISA_AVX_VNNI) && !defined(OPDOCK_EVEX_VNNI)
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(values), "x"(weights));
#elif defined(OPDOCK_ISA_AVX512_VNNI) && (defined(__clang__) || defined(OPDOCK_EMULATE_AVX512))
  sums = Ints(_mm512_dpbusd_epi32(__m512i(sums), __m512i(values), __m512i(weights)));
#else
  asm("%{evex%} vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(values), "v"(weights));
#endif
  return sums;
}

#elif defined(OPDOCK_ISA_AVX2_BYTES)

using Value = std::uint8_t;
using Word = std::int32_t;
using Words = Ints;

/// Two products are added in 16 bits, so the weights must keep to `kMostPairSum`.
OPDOCK_INLINE Ints dot(Ints sums, Words values, Words weights) {
  // A full tile has no register left for the ones.
  static constexpr Ints kOnes = {0x10001, 0x10001, 0x10001, 0x10001,
                                 0x10001, 0x10001, 0x10001, 0x10001};
  Ints products;
  asm volatile("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
               : "+x"(sums), "=&x"(products)
               : "x"(values), "x"(weights), "m"(kOnes));
  return sums;
}

#elif defined(OPDOCK_SIMD_AVX512) || defined(OPDOCK_SIMD_AVX2)

using Value = std::int16_t;
using Word = std::int32_t;
using Words = Ints;

OPDOCK_INLINE Ints dot(Ints sums, Words values, Words weights) {
#if defined(OPDOCK_EMULATE_AVX512)
  return wrapping_add(sums, dot_pairs(values, weights));
#else
  // Left to itself, the compiler gathers products first and spills, or moves the sums about.
  asm("vpaddd %1, %0, %0" : "+v"(sums) : "v"(dot_pairs(values, weights)));
  return sums;
#endif
}

#elif defined(OPDOCK_ISA_NEON_DOT) || defined(OPDOCK_ISA_NEON_I8MM)

using Value = std::int8_t;
using Word = std::int32_t;
using Words = Ints;

OPDOCK_INLINE Ints dot(Ints sums, Words values, Words weights) {
  return vdotq_s32(sums, int8x16_t(values), int8x16_t(weights));
}

/// The same with one word of `values` for every lane.
template <int Lane>
OPDOCK_INLINE Ints dot_by_lane(Ints sums, int8x8_t values, Words weights) {
  return vdotq_lane_s32(sums, int8x16_t(weights), values, Lane);
}

#elif defined(OPDOCK_ISA_NEON_BYTES)

using Value = std::int8_t;
using Word = std::int32_t;
using Words = Ints;

/// Two products are added in 16 bits, so no weight may be -128.
OPDOCK_INLINE Ints dot(Ints sums, Words values, Words weights) {
  const auto a = int8x16_t(values), b = int8x16_t(weights);
  const int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(b));
  return vpadalq_s16(sums, vpaddq_s16(low, vmull_high_s8(a, b)));
}

#else

using Value = std::int16_t;
using Word = std::int16_t;
using Words = std::int16_t __attribute__((vector_size(kVectorBytes / 2)));

#if defined(OPDOCK_SIMD_NEON)
OPDOCK_INLINE Ints dot(Ints sums, Words values, Words weights) {
  return vmlal_s16(sums, values, weights);
}

template <int Lane>
OPDOCK_INLINE Ints dot_by_lane(Ints sums, int8x8_t values, Words weights) {
  return vmlal_lane_s16(sums, weights, int16x4_t(values), Lane);
}
#else
OPDOCK_INLINE Ints dot(Ints sums, Words values, Words weights) {
  return wrapping_add(
      sums, __builtin_convertvector(values, Ints) * __builtin_convertvector(weights, Ints));
}
#endif

#endif

#if defined(OPDOCK_ISA_NEON_BYTES)
constexpr int kLeastWeight = -INT8_MAX;
#else
constexpr int kLeastWeight = sizeof(Value) == 1 ? INT8_MIN : INT16_MIN;
#endif

constexpr Index kWordBytes = sizeof(Word);
constexpr Index kWordsBytes = sizeof(Words);
constexpr Index kWordValues = kWordBytes / Index{sizeof(Value)};

/// start + a * a_weight + b * b_weight for each byte, in the order of `zip`.
OPDOCK_INLINE Quad weighted_pairs(Bytes a, std::int16_t a_weight, Bytes b, std::int16_t b_weight,
                                  Ints start) {
#if defined(OPDOCK_SIMD_AVX512) || defined(OPDOCK_SIMD_AVX2)
  const auto weights = Ints(splat_word(b_weight * 0x10000U + static_cast<std::uint16_t>(a_weight)));
  Quad sums = zip_widened(a, b);
  OPDOCK_UNROLL
  for (Ints& part : sums.parts) part = start + dot_pairs(part, weights);
  return sums;
#elif defined(OPDOCK_SIMD_NEON)
  const auto half = [&](Bytes first, Bytes second) {
    const auto x = int16x8_t(first), y = int16x8_t(second);
    const Ints low = vmlal_n_s16(start, vget_low_s16(x), a_weight);
    const Ints high = vmlal_high_n_s16(start, x, a_weight);
    return Halves{Bytes(vmlal_n_s16(low, vget_low_s16(y), b_weight)),
                  Bytes(vmlal_high_n_s16(high, y, b_weight))};
  };
  const Halves x = widen(a), y = widen(b), low = half(x.low, y.low), high = half(x.high, y.high);
  return {{Ints(low.low), Ints(low.high), Ints(high.low), Ints(high.high)}};
#else
  Quad sums = zip_widened(a, b);
  for (Ints& part : sums.parts) part = start + (part & 0xffff) * a_weight + (part >> 16) * b_weight;
  return sums;
#endif
}

}  // namespace opdock::OPDOCK_ISA
