// The activations that need no more than a few multiplications, at any precision.
#pragma once

#include "simd/floats.hpp"

namespace opdock::OPDOCK_ISA {

OPDOCK_INLINE Floats prelu(Floats x, Floats slope) { return where_positive(x, x, x * slope); }

struct HardSwishTerms {
  float sixth = 1.0f / 6, half = 0.5f, zero = 0, one = 1;
};
constexpr HardSwishTerms kHardSwishTerms;

OPDOCK_INLINE Floats hard_swish(Floats x, const HardSwishTerms& terms = kHardSwishTerms) {
  const Floats ramp = multiply_add(x, splat(terms.sixth), splat(terms.half));
  return x * clamp(ramp, splat(terms.zero), splat(terms.one));
}

}  // namespace opdock::OPDOCK_ISA
