// Functions of one vector. Each passes NaN on, and gives its limit at infinity if it has one.
// Coefficients that are no plain fractions make the greatest error least, by Lawson's algorithm.
#pragma once

#include "float/micro/activations.hpp"

namespace opdock::OPDOCK_ISA {

/// c0 + c1 x + c2 x^2 + ...
template <class... Rest>
OPDOCK_INLINE Floats polynomial(Floats x, float constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(constant);
  } else {
    return multiply_add(polynomial(x, rest...), x, splat(constant));
  }
}

OPDOCK_INLINE Floats abs(Floats x) { return Floats(Ints(x) & 0x7fffffff); }

/// `magnitude`, which is not negative, with the sign of `x`.
OPDOCK_INLINE Floats with_sign(Floats magnitude, Floats x) {
  return Floats(Ints(magnitude) | (Ints(x) & ~0x7fffffff));
}

OPDOCK_INLINE Floats round_to_even(Floats x) {
  constexpr float kWhole = 0x1p23f;  // from here on, floats have no fraction
  return abs(x) < kWhole ? with_sign(abs(x) + kWhole - kWhole, x) : x;
}

OPDOCK_INLINE Floats floor(Floats x) {
  const Floats nearest = round_to_even(x);
  return nearest > x ? nearest - 1 : nearest;
}

/// Adding it leaves the nearest integer in the low bits.
constexpr float kRounder = 0x1.8p23f;

/// 2^(n + offset), for `rounded` = n + kRounder. Where that would be 2^-127, it is zero.
OPDOCK_INLINE Floats power_of_two(Floats rounded, int offset = 0) {
  using Bits = std::uint32_t __attribute__((vector_size(sizeof(Floats))));
  return Floats((Bits(rounded) + static_cast<std::uint32_t>(127 + offset)) << 23);
}

/// e^x = 2^n e^r, with n the integer nearest to x / ln 2. Within 2 units in the last place;
/// results below the normal numbers are zero.
OPDOCK_INLINE Floats exp(Floats x) {
  const Floats bounded = clamp(x, splat(-87.5f), splat(89));
  const Floats rounded = multiply_add(bounded, splat(1.44269504f), splat(kRounder));
  const Floats n = rounded - kRounder;
  // ln 2 in two parts, so that the first product is exact.
  const Floats r =
      multiply_add(n, splat(2.12194440e-4f), multiply_add(n, splat(-0.693359375f), bounded));
  // 2^128 is no float, so the power is 2^(n-1) and the polynomial is that of 2 e^r.
  return power_of_two(rounded, -1) * polynomial(r, 2.0f, 2.0f, 0.999999881f, 0.333330423f,
                                                0.083336778f, 0.016737476f, 0.00276291347f);
}

OPDOCK_INLINE Floats exp_minus_one(Floats x) {
  const Floats near =
      x * polynomial(x, 1.0f, 1.0f / 2, 1.0f / 6, 1.0f / 24, 1.0f / 120, 1.0f / 720);
  return abs(x) < 0.25f ? near : exp(x) - 1;
}

/// ln((1 + s) / (1 - s)), for |s| up to a third.
OPDOCK_INLINE Floats log_of_ratio(Floats s) {
  return s * polynomial(s * s, 2.0f, 2.0f / 3, 2.0f / 5, 2.0f / 7, 2.0f / 9, 2.0f / 11, 2.0f / 13);
}

struct Scientific {
  Floats fraction;
  Floats exponent;
};

/// |x| = fraction 2^exponent, with the fraction between 1/√2 and √2.
OPDOCK_INLINE Scientific split_exponent(Floats x) {
  constexpr int kFractionBits = 23, kRootOfHalf = 0x3f3504f3;
  const Ints is_subnormal = x < 0x1p-126f;
  const Ints bits = Ints(abs(is_subnormal ? x * 0x1p24f : x));
  const Ints exponent = (bits - kRootOfHalf) >> kFractionBits;
  return {Floats(((bits - kRootOfHalf) & 0x7fffff) + kRootOfHalf),
          __builtin_convertvector(exponent - (is_subnormal & 24), Floats)};
}

OPDOCK_INLINE Floats log(Floats x) {
  const auto [m, n] = split_exponent(x);
  const Floats result = multiply_add(n, splat(0.693147181f), log_of_ratio((m - 1) / (m + 1)));
  const Floats outside = x == 0 ? splat(-kInfinity) : splat(__builtin_nanf(""));
  return x > 0 ? (x < kInfinity ? result : x) : outside;
}

/// ln(1 + x). The quotient gives back what the sum has rounded away.
OPDOCK_INLINE Floats log_of_one_plus(Floats x) {
  const Floats sum = 1 + x;
  return log(sum) + (x < kInfinity ? (x - (sum - 1)) / sum : splat(0));
}

OPDOCK_INLINE Floats softplus(Floats x) {
  const Floats decay = exp(-abs(x));
  return at_least(x, splat(0)) + log_of_ratio(decay / (decay + 2));
}

OPDOCK_INLINE Floats sigmoid(Floats x) { return 1 / (1 + exp(-x)); }
OPDOCK_INLINE Floats swish(Floats x) { return x / (1 + exp(-x)); }

/// Within 6 units in the last place. The quotient passes 1 before `x` reaches its bound.
OPDOCK_INLINE Floats tanh(Floats x) {
  const Floats bounded = clamp(x, splat(-12), splat(12)), square = bounded * bounded;
  const Floats above =
      polynomial(square, 1.0f, 0.133774996f, 0.00349129061f, 2.05340984e-5f, 1.32428744e-8f);
  const Floats below =
      polynomial(square, 1.0f, 0.46710819f, 0.025860915f, 3.27842135e-4f, 7.73246882e-7f);
  return clamp(bounded * above / below, splat(-1), splat(1));
}

/// sin(x + phase π) = ±sin r, with r = x - (n - phase) π and n the integer that makes r least.
/// An argument too large for that subtraction to be exact goes to `precise`.
OPDOCK_INLINE Floats shifted_sine(Floats x, float phase, float (*precise)(float)) {
  constexpr float kLargest = 6000;
  const Floats rounded = multiply_add(x, splat(0.318309886f), splat(phase)) + kRounder;
  const Floats turns = rounded - kRounder - phase;
  // π in four parts, the first three so short that their products are exact.
  Floats r = multiply_add(turns, splat(-0x1.92p1f), x);
  r = multiply_add(turns, splat(-0x1.fb4p-11f), r);
  r = multiply_add(turns, splat(-0x1.444p-23f), r);
  r = multiply_add(turns, splat(-0x1.68c234p-38f), r);
  const Floats sine = r * polynomial(r * r, 1.0f, -1.0f / 6, 1.0f / 120, -1.0f / 5040,
                                     1.0f / 362880, -1.0f / 39916800, 1.0f / 6227020800.0f);
  Floats result = (Ints(rounded) & 1) != 0 ? -sine : sine;
  const Ints is_large = abs(x) > kLargest;
  if (any(is_large)) {
    for (Index lane = 0; lane < kLanes; ++lane) {
      if (is_large[lane]) result[lane] = precise(x[lane]);
    }
  }
  return result;
}

OPDOCK_INLINE Floats sin(Floats x) {
  return shifted_sine(x, 0, [](float large) { return __builtin_sinf(large); });
}

OPDOCK_INLINE Floats cos(Floats x) {
  return shifted_sine(x, 0.5f, [](float large) { return __builtin_cosf(large); });
}

/// By the same method as `tanh`.
OPDOCK_INLINE Floats erf(Floats x) {
  const Floats bounded = clamp(x, splat(-5), splat(5)), square = bounded * bounded;
  const Floats above = polynomial(square, 1.12837923f, 0.192935377f, 0.0530194864f, 0.00385641935f,
                                  2.83824134e-4f, 1.98987846e-6f);
  const Floats below = polynomial(square, 1.0f, 0.504317343f, 0.115096278f, 0.015153938f,
                                  0.00117875962f, 3.74130323e-5f);
  return clamp(bounded * above / below, splat(-1), splat(1));
}

/// The normal distribution's tail is 2 to the power of a polynomial, which falls without end. So
/// nothing cancels for a negative x, as it would in 1 + erf.
OPDOCK_INLINE Floats gelu(Floats x) {
  const Floats logarithm =
      polynomial(abs(x), -1.0f, -1.15110958f, -0.459158778f, -0.0526726469f, 0.00734748691f,
                 -3.7081234e-4f, -8.4518244e-5f, 1.73030949e-5f, -9.59353315e-7f);
  const Floats bounded = at_least(logarithm, splat(-127)), rounded = bounded + kRounder;
  const Floats tail = power_of_two(rounded) * polynomial(bounded - (rounded - kRounder), 1.0f,
                                                         0.693147004f, 0.240222424f, 0.0555073358f,
                                                         0.00967151672f, 0.0013264739f);
  return x * where_negative(x, tail, 1 - tail);
}

/// x (1 + tanh u) / 2, which is x sigmoid(2u), for u = sqrt(2 / pi) (x + 0.044715 x^3).
OPDOCK_INLINE Floats gelu_tanh(Floats x) {
  return x * sigmoid(x * polynomial(x * x, 1.59576912f, 1.59576912f * 0.044715f));
}

}  // namespace opdock::OPDOCK_ISA
