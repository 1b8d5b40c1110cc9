#pragma once

#include "float/micro/activations.hpp"
#include "float/microkernels.hpp"

namespace opdock::OPDOCK_ISA {

/// An operand of `transform` that has one value for all positions.
struct Repeated {
  Floats value;
};

OPDOCK_INLINE Floats fetch(const Real* source, Index at, Index count) {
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
OPDOCK_INLINE void transform(Index count, Real* output, Function function, Sources... sources) {
  in_vectors(count, [&](Index at, Index lanes) {
    store_up_to(output + at, function(fetch(sources, at, lanes)...), lanes);
  });
}

template <class Combine>
OPDOCK_FLATTEN void binary_runs(const BinaryRuns<Real>& arguments, float least, float most,
                                Real* output, Combine combine) {
  const BinaryRuns<Real> runs = arguments;
  const Floats low = splat(least), high = splat(most);
  const auto function = [&](Floats a, Floats b) { return clamp(combine(a, b), low, high); };
  const Real* a = runs.a.data;
  const Real* b = runs.b.data;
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

inline void binary(BinaryOp op, const BinaryRuns<Real>& runs, float low, float high, Real* output) {
  with_binary_op(op, [&](auto combine) { binary_runs(runs, low, high, output, combine); });
}

}  // namespace opdock::OPDOCK_ISA
