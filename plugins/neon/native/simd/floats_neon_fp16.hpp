// Floats on NEON with its extension for half precision: see floats.hpp.
#pragma once

#include "core/half.hpp"
#include "simd/intrinsics.hpp"

namespace opdock::OPDOCK_ISA {

using Real = Half;
using Floats = float16x8_t;
constexpr Index kLanes = 8;
constexpr Index kRegisters = 32;

OPDOCK_INLINE Floats splat(float value) { return vdupq_n_f16(static_cast<float16_t>(value)); }
OPDOCK_INLINE Floats splat(Half value) {
  return Floats(vdupq_n_u16(static_cast<std::uint16_t>(value)));
}

// Both go by the bits of `count`: four values, then two, then one.
OPDOCK_INLINE Floats load_first(const Half* source, Index count) {
  if (count == kLanes) return Floats(vld1q_u8(reinterpret_cast<const std::uint8_t*>(source)));
  std::uint64_t four = 0, rest = 0;
  if (count & 1) rest = static_cast<std::uint16_t>(source[count - 1]);
  if (count & 2) {
    std::uint32_t two;
    __builtin_memcpy(&two, source + (count & 4), sizeof two);
    rest = rest << 32 | two;
  }
  if ((count & 4) == 0) return Floats(uint64x2_t{rest, 0});
  __builtin_memcpy(&four, source, sizeof four);
  return Floats(uint64x2_t{four, rest});
}

OPDOCK_INLINE void store_first(Half* target, Floats v, Index count) {
  std::uint64_t rest = uint64x2_t(v)[0];
  const auto store_part = [&](Index values) {
    __builtin_memcpy(target, &rest, bytes_of<Half>(values));
    target += values;
  };
  if (count & 4) store_part(4), rest = uint64x2_t(v)[1];
  if (count & 2) store_part(2), rest >>= 32;
  if (count & 1) store_part(1);
}

OPDOCK_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f16(c, a, b); }
OPDOCK_INLINE Floats at_least(Floats v, Floats low) { return vmaxq_f16(v, low); }
OPDOCK_INLINE Floats at_most(Floats v, Floats high) { return vminq_f16(v, high); }

/// `b` must be in one of the first 16 registers. GCC would rather broadcast the lane, and spill.
template <int Lane>
OPDOCK_INLINE Floats multiply_add_lane(Floats a, Floats b, Floats c) {
  asm("fmla %0.8h, %1.8h, %2.h[%3]" : "+w"(c) : "w"(a), "x"(b), "i"(Lane));
  return c;
}

OPDOCK_INLINE Floats where_negative(Floats v, Floats a, Floats b) {
  return vbslq_f16(vcltzq_f16(v), a, b);
}

OPDOCK_INLINE Floats where_positive(Floats v, Floats a, Floats b) {
  return vbslq_f16(vcgtzq_f16(v), a, b);
}

/// The lanes of a vector, as float32.
struct WideFloats {
  float32x4_t low;
  float32x4_t high;

  OPDOCK_INLINE WideFloats operator+(WideFloats b) const { return {low + b.low, high + b.high}; }
};

OPDOCK_INLINE WideFloats widened(Floats v) {
  return {vcvt_f32_f16(vget_low_f16(v)), vcvt_high_f32_f16(v)};
}

OPDOCK_INLINE Floats narrowed(WideFloats v) {
  return vcvt_high_f16_f32(vcvt_f16_f32(v.low), v.high);
}

}  // namespace opdock::OPDOCK_ISA
