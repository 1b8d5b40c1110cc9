#pragma once

#include <utility>

#include "float/micro/elementwise.hpp"

namespace opdock::OPDOCK_ISA {

/// (a, b) becomes (-b, a) in each pair of lanes.
template <int... Lane>
OPDOCK_INLINE Floats quarter_turned(Floats v, std::integer_sequence<int, Lane...>) {
  return Floats{v[Lane ^ 1]...} * Floats{(Lane % 2 == 0 ? -1.0f : 1.0f)...};
}

OPDOCK_FLATTEN inline void rotate(const float* input, const float* cosines, const float* sines,
                                  Index count, bool interleaved, float* output) {
  if (interleaved) {
    const auto turn = [](Floats x, Floats cosine, Floats sine) {
      return x * cosine + quarter_turned(x, std::make_integer_sequence<int, kLanes>{}) * sine;
    };
    return transform(count, output, turn, input, cosines, sines);
  }
  const Index half = count / 2;
  for (Index first = 0; first < count; first += half) {
    const float sign = first == 0 ? -1 : 1;
    const auto turn = [&](Floats x, Floats partner, Floats cosine, Floats sine) {
      return x * cosine + sign * partner * sine;
    };
    transform(half, output + first, turn, input + first, input + (half - first), cosines + first,
              sines + first);
  }
}

}  // namespace opdock::OPDOCK_ISA
