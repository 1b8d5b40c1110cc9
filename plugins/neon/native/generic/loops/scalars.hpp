// Functions of single elements, as `opdock.ops` defines them. None has undefined behaviour.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace opdock::scalars {

using Bool = std::uint8_t;

template <class T>
constexpr bool kIsReal = std::is_floating_point_v<T>;

/// Gives `visit(T{})` for the type that NumPy calls `name`.
template <class Visit>
auto with_type(const std::string& name, Visit visit) {
  if (name == "int8") return visit(std::int8_t{});
  if (name == "uint8") return visit(std::uint8_t{});
  if (name == "int16") return visit(std::int16_t{});
  if (name == "int32") return visit(std::int32_t{});
  if (name == "int64") return visit(std::int64_t{});
  if (name == "float32") return visit(float{});
  if (name == "float64") return visit(double{});
  throw std::invalid_argument("there is no loop for the type " + name);
}

/// The value in a type whose arithmetic wraps around where that of T would overflow.
template <class T>
auto wrapping(T x) {
  if constexpr (kIsReal<T>) {
    return x;
  } else {
    return static_cast<std::make_unsigned_t<decltype(+x)>>(x);
  }
}

template <class T>
bool is_negative(T x) {
  return x < T{0};
}

// clang-format off
template <class T> T add(T a, T b) { return static_cast<T>(wrapping(a) + wrapping(b)); }
template <class T> T subtract(T a, T b) { return static_cast<T>(wrapping(a) - wrapping(b)); }
template <class T> T multiply(T a, T b) { return static_cast<T>(wrapping(a) * wrapping(b)); }
template <class T> T negate(T x) { return static_cast<T>(-wrapping(x)); }
template <class T> T maximum(T a, T b) { return a < b || b != b ? b : a; }
template <class T> T minimum(T a, T b) { return b < a || b != b ? b : a; }
template <class T> T sign(T x) { return x > 0 ? T{1} : is_negative(x) ? negate(T{1}) : x; }

template <class T> Bool equal(T a, T b) { return a == b; }
template <class T> Bool not_equal(T a, T b) { return a != b; }
template <class T> Bool less(T a, T b) { return a < b; }
template <class T> Bool less_equal(T a, T b) { return a <= b; }
template <class T> Bool more(T a, T b) { return a > b; }
template <class T> Bool more_equal(T a, T b) { return a >= b; }

template <class T> T bit_and(T a, T b) { return a & b; }
template <class T> T bit_or(T a, T b) { return a | b; }
template <class T> T bit_xor(T a, T b) { return a ^ b; }
template <class T> T bit_not(T x) { return static_cast<T>(~x); }
// clang-format on

template <class T>
T magnitude(T x) {
  if constexpr (kIsReal<T>) return std::abs(x);
  return is_negative(x) ? negate(x) : x;
}

template <class T>
T squared_difference(T a, T b) {
  return multiply(subtract(a, b), subtract(a, b));
}

/// Whether dividing by `b` could overflow, as the least integer over -1 does.
template <class T>
bool is_minus_one(T b) {
  return std::is_signed_v<T> && b == static_cast<T>(-1);
}

/// Here and below, an integer divisor is not zero. Processors divide vectors only of reals, and a
/// real with more bits than the integers has the same whole part in its quotient.
template <class T>
T divide(T a, T b) {
  if constexpr (!kIsReal<T> && sizeof(T) <= 2) {
    return static_cast<T>(static_cast<std::int32_t>(static_cast<float>(a) / static_cast<float>(b)));
  } else if constexpr (std::is_same_v<T, std::int32_t>) {
    const T overflows = (a == std::numeric_limits<T>::min()) & (b == -1);  // and wraps to `a`
    return static_cast<T>(static_cast<double>(a) / static_cast<double>(b + 2 * overflows));
  } else {
    return !kIsReal<T> && is_minus_one(b) ? negate(a) : static_cast<T>(a / b);
  }
}

template <class T>
T truncated_remainder(T a, T b) {
  if constexpr (kIsReal<T>) {
    return std::fmod(a, b);
  } else {
    return subtract(a, multiply(divide(a, b), b));
  }
}

/// Whether the quotient that leaves this remainder was rounded up.
template <class T>
bool was_rounded_up(T remainder, T b) {
  return (remainder != 0) & (is_negative(remainder) != is_negative(b));
}

template <class T>
T floored_remainder(T a, T b) {
  const T remainder = truncated_remainder(a, b);
  if constexpr (kIsReal<T>) {
    if (remainder == 0) return std::copysign(T{0}, b);
  }
  return was_rounded_up(remainder, b) ? add(remainder, b) : remainder;
}

template <class T>
T floor_divide(T a, T b) {
  if constexpr (kIsReal<T>) {
    return std::floor(a / b);
  } else {
    return subtract<T>(divide(a, b), was_rounded_up(truncated_remainder(a, b), b));
  }
}

/// An integer exponent is not negative.
template <class T>
T power(T base, T exponent) {
  if constexpr (kIsReal<T>) {
    return std::pow(base, exponent);
  } else {
    T result = 1;
    for (; exponent > 0; exponent /= 2, base = multiply(base, base)) {
      if (exponent % 2) result = multiply(result, base);
    }
    return result;
  }
}

template <class T>
bool shifts_all_out(T count) {
  return wrapping(count) >= 8 * sizeof(T);
}

template <class T>
T shift_left(T a, T count) {
  return shifts_all_out(count) ? T{0} : static_cast<T>(wrapping(a) << count);
}

template <class T>
T shift_right(T a, T count) {
  return static_cast<T>(shifts_all_out(count) ? -int{is_negative(a)} : a >> count);
}

/// Floats round towards zero and saturate on the way to integers, and NaN becomes the greatest.
template <class To, class From>
To cast(From x) {
  if constexpr (kIsReal<From> && !kIsReal<To>) {
    constexpr To kLeast = std::numeric_limits<To>::min(), kMost = std::numeric_limits<To>::max();
    if (!(x < static_cast<From>(kMost))) return kMost;
    if (x <= static_cast<From>(kLeast)) return kLeast;
  }
  return static_cast<To>(x);
}

}  // namespace opdock::scalars
