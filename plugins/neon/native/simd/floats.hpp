// `Floats`, the widest vector of `Real` that the instruction set has, and what can be done to it.
// `Real` is float32, except in the set for half precision, which has only what convolutions need.
//
// Arithmetic, comparisons and `?:` are the compiler's own vector operators. Each instruction set's
// header adds the rest:
//
//   kLanes, kRegisters            the width of a vector, and how many the processor holds
//   splat(value)
//   splat_pair(source)            two neighbouring values, again and again
//   load_first(source, count)     0 < count <= kLanes; other lanes are zero, and are not read
//   store_first(target, v, count) 0 < count < kLanes
//   multiply_add(a, b, c)         a * b + c
//   multiply_add_lane<i>(a, b, c) a * b[i] + c; only on Arm
//   at_least(v, low), at_most(v, high)   a NaN in `v` passes through
//   where_negative(v, a, b)       v < 0 ? a : b; either may be chosen for -0 and NaN
//   square_root(v)
//   add_pairs(a, b)               the sums of neighbouring lanes: those of `a`, then those of `b`
#pragma once

#include <cstdint>

#include "simd/intrinsics.hpp"

#if defined(OPDOCK_SIMD_AVX512)
#include "simd/floats_avx512.hpp"
#elif defined(OPDOCK_SIMD_AVX2)
#include "simd/floats_avx2.hpp"
#elif defined(OPDOCK_ISA_NEON_FP16)
#include "simd/floats_neon_fp16.hpp"
#elif defined(OPDOCK_SIMD_NEON)
#include "simd/floats_neon.hpp"
#else
#include "simd/floats_portable.hpp"
#endif

namespace opdock::OPDOCK_ISA {

#if !defined(OPDOCK_ISA_NEON_FP16)
using Real = float;
using Ints = std::int32_t __attribute__((vector_size(sizeof(Floats))));

/// `value` and zero, again and again.
OPDOCK_INLINE Floats splat_even(float value) {
  using Pairs = std::uint64_t __attribute__((vector_size(sizeof(Floats))));
  return Floats(Pairs(splat(value)) & 0xffffffffU);
}

/// Whether a comparison holds in any lane.
OPDOCK_INLINE bool any(Ints holds) {
#if defined(OPDOCK_SIMD_AVX512) && !defined(OPDOCK_EMULATE_AVX512)
  return _mm512_test_epi32_mask(__m512i(holds), __m512i(holds)) != 0;
#elif defined(OPDOCK_SIMD_AVX2)
  return _mm256_movemask_ps(__m256(holds)) != 0;
#else
  using Pairs = std::uint64_t __attribute__((vector_size(sizeof(Floats))));
  std::uint64_t found = 0;
  OPDOCK_UNROLL
  for (Index pair = 0; pair < kLanes / 2; ++pair) found |= Pairs(holds)[pair];
  return found != 0;
#endif
}

OPDOCK_INLINE Floats where_positive(Floats v, Floats a, Floats b) { return v > 0 ? a : b; }
#endif

typedef Floats UnalignedFloats __attribute__((aligned(sizeof(Real)), may_alias));

constexpr float kInfinity = __builtin_inff();

OPDOCK_INLINE Floats load(const Real* source) {
  return *reinterpret_cast<const UnalignedFloats*>(source);
}

OPDOCK_INLINE void store(Real* target, Floats v) {
  *reinterpret_cast<UnalignedFloats*>(target) = v;
}

/// Loads a whole vector if `count` reaches that far, and else the first lanes.
OPDOCK_INLINE Floats load_up_to(const Real* source, Index count) {
  return count >= kLanes ? load(source) : load_first(source, count);
}

OPDOCK_INLINE void store_up_to(Real* target, Floats v, Index count) {
  count >= kLanes ? store(target, v) : store_first(target, v, count);
}

/// sum += a * b, in the register that holds `sum`. Left to itself, GCC moves the sums of a full
/// tile around, and on x86 through the stack.
OPDOCK_INLINE void add_product(Floats& sum, Floats a, Floats b) {
#if !defined(__clang__) && !defined(OPDOCK_EMULATE_AVX512) && \
    (defined(OPDOCK_SIMD_AVX2) || defined(OPDOCK_SIMD_AVX512))
  Floats result = sum;
  asm("vfmadd231ps %2, %1, %0" : "+v"(result) : "v"(a), "v"(b));
  sum = result;
#elif !defined(__clang__) && defined(OPDOCK_SIMD_NEON)
  Floats result = sum;
  if constexpr (kLanes == 4) asm("fmla %0.4s, %1.4s, %2.4s" : "+w"(result) : "w"(a), "w"(b));
  if constexpr (kLanes == 8) asm("fmla %0.8h, %1.8h, %2.8h" : "+w"(result) : "w"(a), "w"(b));
  sum = result;
#else
  sum = multiply_add(a, b, sum);
#endif
}

OPDOCK_INLINE Floats clamp(Floats v, Floats low, Floats high) {
  return at_most(at_least(v, low), high);
}

/// The larger of each pair, or NaN if either is.
#if defined(OPDOCK_SIMD_NEON)
OPDOCK_INLINE Floats maximum(Floats a, Floats b) { return at_least(a, b); }
OPDOCK_INLINE Floats minimum(Floats a, Floats b) { return at_most(a, b); }
#else
OPDOCK_INLINE Floats maximum(Floats a, Floats b) { return b != b ? b : at_least(a, b); }
OPDOCK_INLINE Floats minimum(Floats a, Floats b) { return b != b ? b : at_most(a, b); }
#endif

}  // namespace opdock::OPDOCK_ISA
