#pragma once

#include "float/micro/math.hpp"
#include "float/microkernels.hpp"

namespace opdock::OPDOCK_ISA {

/// An operand of `transform` that has one value for all positions.
struct Repeated {
  Floats value;
};

OPDOCK_INLINE Floats fetch(const float* source, Index at, Index count) {
  return load_up_to(source + at, count);
}
OPDOCK_INLINE Floats fetch(Repeated source, Index, Index) { return source.value; }

/// Calls `visit(at, lanes)` for each vector of `count` values. Only the last may be partial.
template <class Visit>
OPDOCK_INLINE void in_vectors(Index count, Visit visit) {
  Index at = 0;
  for (; at + kLanes <= count; at += kLanes) visit(at, kLanes);
  if (at < count) visit(at, count % kLanes);
}

/// output[i] = function(sources[i]...) for `count` positions.
template <class Function, class... Sources>
OPDOCK_INLINE void transform(Index count, float* output, Function function, Sources... sources) {
  in_vectors(count, [&](Index at, Index lanes) {
    store_up_to(output + at, function(fetch(sources, at, lanes)...), lanes);
  });
}

OPDOCK_FLATTEN inline void unary(UnaryFunction function, const float* input, Index count,
                                 float* output) {
  const auto apply = [&](auto map) { transform(count, output, map, input); };
  const Floats first = splat(function.first), second = splat(function.second);
  switch (function.op) {
    case UnaryOp::clamp:
      return apply([&](Floats x) { return clamp(x, first, second); });
    case UnaryOp::leaky_relu:
      return apply([&](Floats x) { return prelu(x, first); });
    case UnaryOp::hard_swish:
      return apply([&](Floats x) { return multiply_add(hard_swish(x), first, second); });
    case UnaryOp::sigmoid:
      return apply([](Floats x) { return sigmoid(x); });
    case UnaryOp::tanh:
      return apply([](Floats x) { return tanh(x); });
    case UnaryOp::gelu:
      return apply([](Floats x) { return gelu(x); });
    case UnaryOp::gelu_tanh:
      return apply([](Floats x) { return gelu_tanh(x); });
    case UnaryOp::erf:
      return apply([](Floats x) { return erf(x); });
    case UnaryOp::exp:
      return apply([](Floats x) { return exp(x); });
    case UnaryOp::sqrt:
      return apply([](Floats x) { return square_root(x); });
    case UnaryOp::rsqrt:
      return apply([](Floats x) { return 1 / square_root(x); });
    case UnaryOp::swish:
      return apply([](Floats x) { return swish(x); });
    case UnaryOp::log:
      return apply([](Floats x) { return log(x); });
    case UnaryOp::softplus:
      return apply([](Floats x) { return softplus(x); });
    case UnaryOp::sin:
      return apply([](Floats x) { return sin(x); });
    case UnaryOp::cos:
      return apply([](Floats x) { return cos(x); });
    case UnaryOp::elu:
      return apply([&](Floats x) { return x > 0 ? x : first * exp_minus_one(x); });
    case UnaryOp::abs:
      return apply([](Floats x) { return abs(x); });
    case UnaryOp::negate:
      return apply([](Floats x) { return -x; });
    case UnaryOp::square:
      return apply([](Floats x) { return x * x; });
    case UnaryOp::floor:
      return apply([](Floats x) { return floor(x); });
    case UnaryOp::ceil:
      return apply([](Floats x) { return -floor(-x); });
    case UnaryOp::round:
      return apply([](Floats x) { return round_to_even(x); });
  }
}

template <class Combine>
OPDOCK_FLATTEN void binary_runs(const BinaryRuns<float>& arguments, float least, float most,
                                float* output, Combine combine) {
  const BinaryRuns<float> runs = arguments;
  const Floats low = splat(least), high = splat(most);
  const auto function = [&](Floats a, Floats b) { return clamp(combine(a, b), low, high); };
  const float* a = runs.a.data;
  const float* b = runs.b.data;
  for (Index row = 0; row < runs.rows; ++row, output += runs.count) {
    if (runs.b.repeats) {
      transform(runs.count, output, function, a, Repeated{splat(*b)});
    } else if (runs.a.repeats) {
      transform(runs.count, output, function, Repeated{splat(*a)}, b);
    } else {
      transform(runs.count, output, function, a, b);
    }
    a += runs.a.row_stride;
    b += runs.b.row_stride;
  }
}

constexpr float kNegativeZero = -0.0f;

/// Calls `apply(combine)` with the function of two vectors that `op` names.
template <class Apply>
OPDOCK_INLINE void with_binary_op(BinaryOp op, Apply apply) {
  switch (op) {
    case BinaryOp::add:
      return apply([](Floats a, Floats b) { return a + b; });
    case BinaryOp::subtract:
      return apply([](Floats a, Floats b) { return a - b; });
    case BinaryOp::multiply:
      return apply([](Floats a, Floats b) { return a * b; });
    case BinaryOp::divide:
      return apply([](Floats a, Floats b) { return a / b; });
    case BinaryOp::maximum:
      return apply([](Floats a, Floats b) { return maximum(a, b); });
    case BinaryOp::minimum:
      return apply([](Floats a, Floats b) { return minimum(a, b); });
    case BinaryOp::squared_difference:
      return apply([](Floats a, Floats b) { return (a - b) * (a - b); });
    case BinaryOp::prelu:
      return apply([](Floats a, Floats b) { return prelu(a, b); });
    case BinaryOp::add_product:
      // The product is rounded, and overflows, by itself: the compiler cannot see that it could
      // drop this zero and fuse the sum.
      return apply([zero = splat(afresh(kNegativeZero))](Floats a, Floats b) {
        return a + multiply_add(a, b, zero);
      });
  }
}

inline void binary(BinaryOp op, const BinaryRuns<float>& runs, float low, float high,
                   float* output) {
  with_binary_op(op, [&](auto combine) { binary_runs(runs, low, high, output, combine); });
}

}  // namespace opdock::OPDOCK_ISA
