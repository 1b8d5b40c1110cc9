// Conversions between `Floats` and as many float16 values.
#pragma once

#include "simd/bytes.hpp"

namespace opdock::OPDOCK_ISA {

using Float16s = std::uint16_t __attribute__((vector_size(kVectorBytes / 2)));

/// A vector of float16 values as floats.
OPDOCK_INLINE Floats load_halves(const std::uint8_t* source) {
#if defined(OPDOCK_SIMD_AVX512) && !defined(OPDOCK_EMULATE_AVX512)
  return _mm512_cvtph_ps(load_as<__m256i>(source));
#elif defined(OPDOCK_SIMD_AVX2)
  return _mm256_cvtph_ps(load_as<__m128i>(source));
#elif defined(OPDOCK_SIMD_NEON)
  return vcvt_f32_f16(load_as<float16x4_t>(source));
#else
  const auto bits = __builtin_convertvector(load_as<Float16s>(source), Ints), size = bits & 0x7fff;
  const Ints wide = (size << 13) + (size >= 0x7c00 ? Ints{} + 0x70000000 : Ints{} + 0x38000000);
  const Floats magnitude = size < 0x400 ? to_floats(size) * 0x1p-24f : Floats(wide);
  return Floats(Unsigned(magnitude) | Unsigned(bits & 0x8000) << 16);
#endif
}

/// Rounds to the nearest, and a tie to the even.
OPDOCK_INLINE Float16s to_halves(Floats x) {
#if defined(OPDOCK_SIMD_AVX512) && !defined(OPDOCK_EMULATE_AVX512)
  return Float16s(_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(OPDOCK_SIMD_AVX2)
  return Float16s(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(OPDOCK_SIMD_NEON)
  return Float16s(vcvt_f16_f32(x));
#else
  const Ints size = Ints(x) & 0x7fffffff;
  // The last bit of a sum with one half is worth as much as that of a subnormal float16.
  const Ints subnormal = Ints(Floats(size) + 0.5f) - 0x3f000000;
  const Ints normal = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
  const Ints beyond = size > 0x7f800000 ? Ints{} + 0x7e00 : Ints{} + 0x7c00;
  const Ints magnitude = size < 0x38800000 ? subnormal : size < 0x47800000 ? normal : beyond;
  return __builtin_convertvector(magnitude | (Ints(x) >> 16 & 0x8000), Float16s);
#endif
}

}  // namespace opdock::OPDOCK_ISA
