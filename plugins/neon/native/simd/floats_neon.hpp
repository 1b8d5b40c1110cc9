// Floats on NEON: see floats.hpp.
#pragma once

#include "simd/intrinsics.hpp"

namespace opdock::OPDOCK_ISA {

using Floats = float32x4_t;
constexpr Index kLanes = 4;
constexpr Index kRegisters = 32;

OPDOCK_INLINE Floats splat(float value) { return vdupq_n_f32(value); }

OPDOCK_INLINE Floats splat_pair(const float* source) {
  return vcombine_f32(vld1_f32(source), vld1_f32(source));
}

OPDOCK_INLINE Floats load_first(const float* source, Index count) {
  if (count == kLanes) return vld1q_f32(source);
  if (count == 1) return vld1q_lane_f32(source, splat(0), 0);
  const Floats pair = vcombine_f32(vld1_f32(source), vdup_n_f32(0));
  return count == 2 ? pair : vld1q_lane_f32(source + 2, pair, 2);
}

OPDOCK_INLINE void store_first(float* target, Floats v, Index count) {
  if (count == 1) return vst1q_lane_f32(target, v, 0);
  vst1_f32(target, vget_low_f32(v));
  if (count == 3) vst1q_lane_f32(target + 2, v, 2);
}

OPDOCK_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
OPDOCK_INLINE Floats at_least(Floats v, Floats low) { return vmaxq_f32(v, low); }
OPDOCK_INLINE Floats at_most(Floats v, Floats high) { return vminq_f32(v, high); }
OPDOCK_INLINE Floats square_root(Floats v) { return vsqrtq_f32(v); }
OPDOCK_INLINE Floats add_pairs(Floats a, Floats b) { return vpaddq_f32(a, b); }

template <int Lane>
OPDOCK_INLINE Floats multiply_add_lane(Floats a, Floats b, Floats c) {
  return vfmaq_laneq_f32(c, a, b, Lane);
}

OPDOCK_INLINE Floats where_negative(Floats v, Floats a, Floats b) {
  return vbslq_f32(vcltzq_f32(v), a, b);
}

}  // namespace opdock::OPDOCK_ISA
