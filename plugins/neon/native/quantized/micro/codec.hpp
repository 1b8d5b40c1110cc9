// Between the bytes that a tensor stores and the real numbers that they stand for. Those are in
// the order of `zip`, so a kernel with floats at one end needs `before_zip` or `after_narrow`.
#pragma once

#include "quantized/microkernels.hpp"
#include "simd/bytes.hpp"

namespace opdock::OPDOCK_ISA {

/// Whether the encoding's bounds do more than the saturation of `narrow`.
OPDOCK_INLINE bool clamps(const Encoding& encoding) { return (encoding.low | ~encoding.high) != 0; }

OPDOCK_INLINE Bytes within_bounds(Bytes bytes, const Encoding& encoding) {
  return minimum(maximum(bytes, splat_word(encoding.low)), splat_word(encoding.high));
}

/// Unsigned bytes, clamped, as a tensor stores them.
OPDOCK_INLINE Bytes stored(Bytes bytes, const Encoding& encoding) {
  return within_bounds(bytes, encoding) ^ splat_word(encoding.flip);
}

/// As many floats as `Bytes` has bytes.
struct Reals {
  Floats parts[4];
};

OPDOCK_INLINE Reals decode(Bytes bytes, const Encoding& encoding) {
  // Under the upper half of 2^23, a byte is the float 2^23 + byte.
  const Quad quad = zip_to_ints(bytes ^ splat_word(encoding.flip), 0x4b00);
  Reals reals;
  OPDOCK_UNROLL
  for (int part = 0; part < 4; ++part) {
    // Adding zero keeps the product from being fused into a later sum, where x - x would leave
    // its rounding error. Keras tests for finite values so, with an output scale of 1e-9.
    reals.parts[part] =
        (Floats(quad.parts[part]) - (encoding.zero_point + 0x1p23f)) * encoding.scale + 0.0f;
  }
  return reals;
}

/// Stores what `steps(part)` gives: real numbers over the scale. Ties go to the even step.
template <class Steps>
OPDOCK_INLINE Bytes encode(const Encoding& encoding, Steps steps) {
  Quad quad;
  OPDOCK_UNROLL
  for (int part = 0; part < 4; ++part) {
    const Floats bounded = clamp(steps(part), splat(-512), splat(512));
    const Ints zero_point = Ints{} + static_cast<std::int32_t>(encoding.zero_point);
    quad.parts[part] = wrapping_add(scaled(bounded, splat(1), splat(0)), zero_point);
  }
  return stored(narrow(quad), encoding);
}

/// Calls `visit(at, count)` for each vector's worth of `size` bytes.
template <class Visit>
OPDOCK_INLINE void for_each_vector(Index size, Visit visit) {
  Index at = 0;
  for (; at + kVectorBytes <= size; at += kVectorBytes) visit(at, kVectorBytes);
  if (at < size) visit(at, size % kVectorBytes);
}

/// One of the four vectors that `count` floats make.
OPDOCK_INLINE Floats load_part(const float* source, int part, Index count) {
  const Index first = part * kLanes;
  return count > first ? load_up_to(source + first, count - first) : Floats{};
}

}  // namespace opdock::OPDOCK_ISA
