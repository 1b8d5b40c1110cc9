#include <algorithm>

#include "generic/loops.hpp"
#include "generic/loops/scalars.hpp"
#include "generic/microkernels.hpp"

namespace opdock {
namespace {

using namespace scalars;

// The cycles of an element: in a vector, in a series of vectors, and where it takes a division or a
// call.
constexpr double kVectorized = 0.5;
constexpr double kSeries = 3;
constexpr double kScalar = 20;

template <auto function, class Result, class... Arguments, std::size_t... Position>
void map_elements(const void* const* inputs, Index count, void* output,
                  std::index_sequence<Position...>) {
  // Copied, since a store of bytes could otherwise change them.
  const void* const sources[] = {inputs[Position]...};
  for (Index at = 0; at < count; ++at) {
    static_cast<Result*>(output)[at] =
        function(static_cast<const Arguments*>(sources[Position])[at]...);
  }
}

template <class T>
const char* check_divisors(const T* values, Index count) {
  const bool has_zero = !kIsReal<T> && std::count(values, values + count, T{0}) > 0;
  return has_zero ? "an integer is divided by zero" : nullptr;
}

template <class T>
const char* check_exponents(const T* values, Index count) {
  const bool has_negative = !kIsReal<T> && std::any_of(values, values + count, is_negative<T>);
  return has_negative ? "an integer is raised to a negative power" : nullptr;
}

template <auto function, auto check, class Result, class... Arguments>
ElementLoop make_loop(Result (*)(Arguments...), double cycles) {
  const auto run = [](const void* const* inputs, Index count, void* output) -> const char* {
    if constexpr (!std::is_null_pointer_v<decltype(check)>) {
      if (const char* fault = check(static_cast<const Result*>(inputs[1]), count)) return fault;
    }
    map_elements<function, Result, Arguments...>(inputs, count, output,
                                                 std::index_sequence_for<Arguments...>{});
    return nullptr;
  };
  return {run, {bytes_of<Arguments>(1)...}, bytes_of<Result>(1), cycles};
}

/// The loop over a function of scalars. `check` first looks at the second input.
template <auto function, auto check = nullptr>
ElementLoop loop(double cycles = kVectorized) {
  return make_loop<function, check>(function, cycles);
}

/// A function of the C library.
template <double (*function)(double)>
double library(double x) {
  return function(x);
}

double angle(double y, double x) { return std::atan2(y, x); }

ElementLoop float64_loop(const std::string& op) {
  if (op == "Tan") return loop<library<::tan>>(kScalar);
  if (op == "Asin") return loop<library<::asin>>(kScalar);
  if (op == "Acos") return loop<library<::acos>>(kScalar);
  if (op == "Atan") return loop<library<::atan>>(kScalar);
  if (op == "Sinh") return loop<library<::sinh>>(kScalar);
  if (op == "Cosh") return loop<library<::cosh>>(kScalar);
  if (op == "Asinh") return loop<library<::asinh>>(kScalar);
  if (op == "Acosh") return loop<library<::acosh>>(kScalar);
  if (op == "Atanh") return loop<library<::atanh>>(kScalar);
  if (op == "Atan2") return loop<angle>(kScalar);
  throw std::invalid_argument("there is no loop for " + op + " on float64");
}

ElementLoop float32_loop(const std::string& op) {
  const GenericMicrokernels& micro = generic_microkernels();
  const auto of_two = [](ElementFunction run) { return ElementLoop{run, {4, 4}, 4, kSeries}; };
  if (op == "Atan2") return of_two(micro.atan2);
  if (op == "Mod") return of_two(micro.floored_remainder);
  if (op == "Pow") return of_two(micro.power);
  if (op == "TruncatedMod") return of_two(micro.truncated_remainder);
  throw std::invalid_argument("there is no loop for " + op + " on float32");
}

template <class T>
ElementLoop integer_loop(const std::string& op) {
  if (op == "And") return loop<bit_and<T>>();
  if (op == "Or") return loop<bit_or<T>>();
  if (op == "Xor") return loop<bit_xor<T>>();
  if (op == "Not") return loop<bit_not<T>>();
  if (op == "ShiftLeft") return loop<shift_left<T>>();
  if (op == "ShiftRight") return loop<shift_right<T>>();
  throw std::invalid_argument("there is no loop for " + op + " on integers");
}

template <class T>
ElementLoop number_loop(const std::string& op) {
  if (op == "Add") return loop<add<T>>();
  if (op == "Sub") return loop<subtract<T>>();
  if (op == "Mul") return loop<multiply<T>>();
  if (op == "Div") return loop<divide<T>, check_divisors<T>>(kScalar);
  if (op == "FloorDiv") return loop<floor_divide<T>, check_divisors<T>>(kScalar);
  if (op == "SquaredDifference") return loop<squared_difference<T>>();
  if (op == "Maximum") return loop<maximum<T>>();
  if (op == "Minimum") return loop<minimum<T>>();
  if (op == "Neg") return loop<negate<T>>();
  if (op == "Abs") return loop<magnitude<T>>();
  if (op == "Sign") return loop<sign<T>>();
  if (op == "Equal") return loop<equal<T>>();
  if (op == "NotEqual") return loop<not_equal<T>>();
  if (op == "Less") return loop<less<T>>();
  if (op == "LessEqual") return loop<less_equal<T>>();
  if (op == "Greater") return loop<more<T>>();
  if (op == "GreaterEqual") return loop<more_equal<T>>();
  if constexpr (std::is_same_v<T, float>) {
    return float32_loop(op);
  } else {
    if (op == "Mod") return loop<floored_remainder<T>, check_divisors<T>>(kScalar);
    if (op == "TruncatedMod") return loop<truncated_remainder<T>, check_divisors<T>>(kScalar);
    if (op == "Pow") return loop<power<T>, check_exponents<T>>(kScalar);
    if constexpr (kIsReal<T>) {
      return float64_loop(op);
    } else {
      return integer_loop<T>(op);
    }
  }
}

template <class T>
T choose(Bool condition, T a, T b) {
  return condition ? a : b;
}

}  // namespace

ElementLoop function_loop(const std::string& op, const std::string& type) {
  return with_type(type, [&](auto zero) { return number_loop<decltype(zero)>(op); });
}

ElementLoop cast_loop(const std::string& from, const std::string& to) {
  const GenericMicrokernels& micro = generic_microkernels();
  if (from == "float16" && to == "float32") return {micro.widen_halves, {2}, 4, kVectorized};
  if (from == "float32") {
    if (to == "float16") return {micro.narrow_to_halves, {4}, 2, kVectorized};
    if (to == "int8") return {micro.cast_to_int8, {4}, 1, kVectorized};
    if (to == "uint8") return {micro.cast_to_uint8, {4}, 1, kVectorized};
    if (to == "int32") return {micro.cast_to_int32, {4}, 4, kVectorized};
  }
  return with_type(from, [&](auto source) {
    using From = decltype(source);
    return with_type(to, [](auto target) { return loop<cast<decltype(target), From>>(); });
  });
}

ElementLoop select_loop(Index element_size) {
  if (element_size == 1) return loop<choose<std::uint8_t>>();
  if (element_size == 2) return loop<choose<std::uint16_t>>();
  if (element_size == 4) return loop<choose<std::uint32_t>>();
  if (element_size == 8) return loop<choose<std::uint64_t>>();
  throw std::invalid_argument("elements must have 1, 2, 4 or 8 bytes");
}

}  // namespace opdock
