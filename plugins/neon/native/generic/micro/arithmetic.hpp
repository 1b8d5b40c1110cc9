// Powers and remainders of float32. Both work in float64, where their steps lose nothing. Some
// compilers would compare such wide vectors a lane at a time, so all choices are made in float32.
#pragma once

#include "float/micro/math.hpp"

namespace opdock::OPDOCK_ISA {

using Doubles = double __attribute__((vector_size(2 * sizeof(Floats))));

/// 2^(y log2 x), for an x that is not negative. The error before the last rounding is a small part
/// of a unit in the last place, so a power that float32 can hold comes out exactly.
OPDOCK_INLINE Floats power_of_magnitude(Floats x, Floats y) {
  constexpr float kBeyondRange = 160;
  const auto [fraction, exponent] = split_exponent(x);
  const Floats n = x == 0 ? splat(-kInfinity) : x < kInfinity ? exponent : x;
  const Doubles m = __builtin_convertvector(fraction, Doubles), s = (m - 1) / (m + 1);
  Doubles series = Doubles{} + 1.0 / 13;
  OPDOCK_UNROLL
  for (int odd = 11; odd > 0; odd -= 2) series = series * (s * s) + 1.0 / odd;
  constexpr double kLn2 = 0.6931471805599453;
  const Doubles logarithm = __builtin_convertvector(n, Doubles) + series * s * (2 / kLn2);
  const Doubles product = logarithm * __builtin_convertvector(y, Doubles);

  const Floats rough = __builtin_convertvector(product, Floats);
  const Ints is_in_range = abs(rough) < kBeyondRange;
  const Floats whole = round_to_even(is_in_range ? rough : splat(0));
  const Doubles r = (product - __builtin_convertvector(whole, Doubles)) * kLn2;
  constexpr double kTaylor[] = {1. / 5040, 1. / 720, 1. / 120, 1. / 24, 1. / 6, 1. / 2, 1, 1};
  Doubles growth = Doubles{} + 1.0 / 40320;
  OPDOCK_UNROLL
  for (const double term : kTaylor) growth = growth * r + term;
  // In two factors, since the whole power may be beyond the normal floats.
  const Floats half = whole * 0.5f + kRounder, other_half = whole - (half - kRounder) + kRounder;
  const Floats result =
      __builtin_convertvector(growth, Floats) * power_of_two(half) * power_of_two(other_half);
  return is_in_range ? result : rough < 0 ? splat(0) : abs(rough) * kInfinity;
}

/// With the special cases of C's `pow`.
OPDOCK_INLINE Floats power(Floats x, Floats y) {
  const Floats general = abs(power_of_magnitude(abs(x), y));
  const Floats size = y == 0 ? splat(1) : abs(x) == 1 ? splat(1) : general;
  const Floats of_whole = round_to_even(y / 2) * 2 == y ? size : with_sign(size, x);
  const Floats of_fraction = x < 0 ? (x > -kInfinity ? splat(__builtin_nanf("")) : size) : size;
  return round_to_even(y) == y ? of_whole : of_fraction;
}

/// Exact, as C's `fmod` is. That gets the lanes whose quotient float32 cannot count to.
OPDOCK_INLINE Floats truncated_remainder(Floats a, Floats b) {
  const Floats dividend = abs(a), divisor = abs(b), quotient = dividend / divisor;
  const Doubles multiple =
      __builtin_convertvector(floor(quotient), Doubles) * __builtin_convertvector(divisor, Doubles);
  const Floats rest =
      __builtin_convertvector(__builtin_convertvector(dividend, Doubles) - multiple, Floats);
  // The quotient may have been rounded up to the next whole number.
  Floats result = with_sign(rest < 0 ? rest + divisor : rest, a);
  const Ints is_usual = (divisor < kInfinity ? quotient : divisor) < 0x1p23f;
  if (any(~is_usual)) {
    for (Index lane = 0; lane < kLanes; ++lane) {
      if (!is_usual[lane]) result[lane] = __builtin_fmodf(a[lane], b[lane]);
    }
  }
  return result;
}

/// The remainder that has the sign of `b`.
OPDOCK_INLINE Floats floored_remainder(Floats a, Floats b) {
  const Floats rest = truncated_remainder(a, b);
  return rest == 0 ? with_sign(splat(0), b) : (Ints(rest) ^ Ints(b)) < 0 ? rest + b : rest;
}

}  // namespace opdock::OPDOCK_ISA
