#pragma once

#include <utility>

#include "float/micro/reducers.hpp"
#include "float/microkernels.hpp"

namespace opdock::OPDOCK_ISA {

template <class Visit>
OPDOCK_INLINE auto with_reducer(Reduction reduction, Visit visit) {
  if (reduction == Reduction::sum) return visit(Sum{});
  return reduction == Reduction::max ? visit(Max{}) : visit(Min{});
}

/// Combines `item(0)` to `item(count - 1)`, in four chains that do not wait for each other.
template <class Reducer, class Item>
OPDOCK_INLINE Floats fold(Index count, Item item) {
  Floats a = splat(Reducer::kIdentity), b = a, c = a, d = a;
  Index at = 0;
  for (; at + 4 <= count; at += 4) {
    a = Reducer::combine(a, item(at));
    b = Reducer::combine(b, item(at + 1));
    c = Reducer::combine(c, item(at + 2));
    d = Reducer::combine(d, item(at + 3));
  }
  for (; at < count; ++at) a = Reducer::combine(a, item(at));
  return Reducer::combine(Reducer::combine(a, b), Reducer::combine(c, d));
}

/// Combines the lanes of `v` by halves. The result is in the first.
template <class Reducer, int Half = kLanes / 2, int... Lane>
OPDOCK_INLINE Floats fold_lanes(Floats v, std::integer_sequence<int, Lane...> lanes) {
  v = Reducer::combine(v, Floats{v[Lane ^ Half]...});
  if constexpr (Half > 1) v = fold_lanes<Reducer, Half / 2>(v, lanes);
  return v;
}

/// `v` with `other` in the lanes from `count` on.
template <int... Lane>
OPDOCK_INLINE Floats first_or(Floats v, Index count, float other,
                              std::integer_sequence<int, Lane...>) {
  return Ints{Lane...} < static_cast<int>(count) ? v : splat(other);
}

/// Reduces `map` of `count` neighbouring values to one.
template <class Reducer, class Map>
OPDOCK_INLINE float fold_run(const float* input, Index count, Map map) {
  constexpr std::make_integer_sequence<int, kLanes> kAllLanes;
  const Index vectors = count / kLanes, rest = count % kLanes;
  Floats result = fold<Reducer>(vectors, [&](Index at) { return map(load(input + at * kLanes)); });
  if (rest > 0) {
    const Floats last = map(load_first(input + count - rest, rest));
    result = Reducer::combine(result, first_or(last, rest, Reducer::kIdentity, kAllLanes));
  }
  return fold_lanes<Reducer>(result, kAllLanes)[0];
}

OPDOCK_FLATTEN inline float reduce_run(Reduction reduction, const float* input, Index count) {
  return with_reducer(reduction, [&](auto reducer) {
    return fold_run<decltype(reducer)>(input, count, [](Floats x) { return x; });
  });
}

OPDOCK_FLATTEN inline void reduce_rows(Reduction reduction, const float* input, Index length,
                                       Index stride, Index count, float scale, float* output) {
  // Short blocks stay in the cache from one vector of columns to the next, and round less.
  constexpr Index kBlock = 64;
  with_reducer(reduction, [&](auto reducer) {
    using Reducer = decltype(reducer);
    for (Index first = 0; first < length; first += kBlock) {
      const Index rows = lesser(length - first, kBlock);
      for (Index at = 0; at < count; at += kLanes) {
        const float* column = input + first * stride + at;
        Floats result = fold<Reducer>(
            rows, [&](Index row) { return load_up_to(column + row * stride, count - at); });
        if (first > 0) result = Reducer::combine(result, load_up_to(output + at, count - at));
        store_up_to(output + at, first + rows == length ? result * scale : result, count - at);
      }
    }
  });
}

}  // namespace opdock::OPDOCK_ISA
