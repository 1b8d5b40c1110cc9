// Conversions between float32 and tensors that are quantized to 16 bits.
#pragma once

#include "float/micro/elementwise.hpp"
#include "quantized/microkernels.hpp"
#include "simd/bytes.hpp"

namespace opdock::OPDOCK_ISA {

/// As many values as `Floats` has.
using WideValues = std::uint16_t __attribute__((vector_size(sizeof(Floats) / 2)));

OPDOCK_FLATTEN inline void quantize_wide(const float* input, Index count, const WideEncoding& to,
                                         std::uint16_t* output) {
  const WideEncoding encoding = to;
  const Floats low = splat(static_cast<float>(-encoding.zero_point));
  const Floats high = splat(static_cast<float>(UINT16_MAX - encoding.zero_point));
  // A sum with this has the nearest whole number as its last bits, and a tie goes to the even.
  const Floats rounder = splat(0x1.8p23f);
  in_vectors(count, [&](Index at, Index lanes) {
    const Floats steps = load_up_to(input + at, lanes) / encoding.scale;
    const Floats bounded = clamp(steps == steps ? steps : Floats{}, low, high);
    const Ints stored = (Ints(bounded + rounder) + encoding.zero_point) ^ encoding.flip;
    const WideValues values = __builtin_convertvector(stored, WideValues);
    __builtin_memcpy(output + at, &values, bytes_of<std::uint16_t>(lanes));
  });
}

OPDOCK_FLATTEN inline void dequantize_wide(const std::uint16_t* input, Index count,
                                           const WideEncoding& from, float* output) {
  const WideEncoding encoding = from;
  in_vectors(count, [&](Index at, Index lanes) {
    WideValues values{};
    __builtin_memcpy(&values, input + at, bytes_of<std::uint16_t>(lanes));
    const Ints stored = __builtin_convertvector(values, Ints) ^ encoding.flip;
    store_up_to(output + at, to_floats(stored - encoding.zero_point) * encoding.scale, lanes);
  });
}

}  // namespace opdock::OPDOCK_ISA
