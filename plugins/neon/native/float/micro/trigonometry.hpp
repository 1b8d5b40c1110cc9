// The tangent, and the inverse and hyperbolic functions. Each is within 5 units in the last place,
// and an odd one keeps the sign of a zero.
#pragma once

#include "float/micro/math.hpp"

namespace opdock::OPDOCK_ISA {

constexpr float kPi = 3.14159265f;

OPDOCK_INLINE Floats tan(Floats x) { return sin(x) / cos(x); }

/// The Taylor series serves up to tan(π/8). A greater angle is measured from π/4 or from π/2.
OPDOCK_INLINE Floats atan(Floats x) {
  const Floats size = abs(x);
  const Ints is_low = size < 0.41421356f, is_high = size > 2.41421356f;
  const Floats rise = is_low ? size : is_high ? splat(-1) : size - 1;
  const Floats run = is_low ? splat(1) : is_high ? size : size + 1;
  const Floats base = is_low ? splat(0) : is_high ? splat(kPi / 2) : splat(kPi / 4);
  const Floats t = rise / run, square = t * t;
  const Floats series = polynomial(square, -1.0f / 3, 1.0f / 5, -1.0f / 7, 1.0f / 9, -1.0f / 11,
                                   1.0f / 13, -1.0f / 15, 1.0f / 17);
  return with_sign(abs(base + multiply_add(t * square, series, t)), x);
}

OPDOCK_INLINE Floats atan2(Floats y, Floats x) {
  // Two zeros, or two infinities, have an angle but no quotient.
  const Floats diagonal = y == 0 ? splat(0) : splat(1);
  const Floats acute = atan(abs(y) == abs(x) ? diagonal : abs(y / x));
  return with_sign(abs(Ints(x) < 0 ? kPi - acute : acute), y);
}

OPDOCK_INLINE Floats asin(Floats x) {
  return with_sign(abs(atan(x / square_root((1 - x) * (1 + x)))), x);
}

OPDOCK_INLINE Floats acos(Floats x) { return 2 * abs(atan(square_root((1 - x) / (1 + x)))); }

/// e^x / 2, which is finite a little further than e^x is.
OPDOCK_INLINE Floats half_exp(Floats x) {
  constexpr float kShift = 16, kHalfExpOfShift = 4443055.26f;
  const Ints is_large = x > 80;
  return exp(is_large ? x - kShift : x) * (is_large ? splat(kHalfExpOfShift) : splat(0.5f));
}

OPDOCK_INLINE Floats sinh(Floats x) {
  const Floats size = abs(x), square = x * x, half = half_exp(size);
  const Floats series = polynomial(square, 1.0f / 6, 1.0f / 120, 1.0f / 5040, 1.0f / 362880);
  return with_sign(abs(size < 1 ? multiply_add(size * square, series, size) : half - 0.25f / half),
                   x);
}

OPDOCK_INLINE Floats cosh(Floats x) {
  const Floats half = half_exp(abs(x));
  return abs(half + 0.25f / half);
}

/// ln(1 + near), where 1 + near tends to twice `x`. That limit takes over before it overflows.
OPDOCK_INLINE Floats hyperbolic_angle(Floats x, Floats near) {
  const Ints is_large = x > 0x1p30f;
  return abs(log_of_one_plus(is_large ? x : near) + (is_large ? splat(0.693147181f) : splat(0)));
}

OPDOCK_INLINE Floats asinh(Floats x) {
  const Floats size = abs(x), square = x * x;
  return with_sign(hyperbolic_angle(size, size + square / (1 + square_root(1 + square))), x);
}

OPDOCK_INLINE Floats acosh(Floats x) {
  const Floats excess = x - 1;
  return hyperbolic_angle(x, excess + square_root(x < 1 ? splat(-1) : excess * (x + 1)));
}

OPDOCK_INLINE Floats atanh(Floats x) {
  const Floats size = abs(x);
  return with_sign(abs(0.5f * log_of_one_plus(2 * size / (1 - size))), x);
}

}  // namespace opdock::OPDOCK_ISA
