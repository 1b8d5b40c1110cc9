// The inner loops of integer products, on x86-64 and in portable code.
#pragma once

#include "quantized_conv/micro/tile.hpp"

namespace opdock::OPDOCK_ISA {

/// Calls `visit(values, weights)` for each step of the product, which takes `WeightBytes`.
template <Index WeightBytes, bool Prefetch, class Visit>
OPDOCK_INLINE void for_each_step(PanelWork& work, Visit visit) {
  const std::uint8_t *data = work.data, *weights = work.weights;
  std::uintptr_t upcoming = work.upcoming;
  const Index *step = work.steps, *end = work.steps_end, share = work.upcoming_share;
  do {
    if (Prefetch) __builtin_prefetch(reinterpret_cast<const void*>(upcoming += share), 0, 2);
    visit(stepped(data, *step), weights);
    weights += WeightBytes;
  } while (++step < end);
  if (Prefetch) work.upcoming = upcoming;
}

/// Multiplies the words that `words(pixel, vector)` gives by one row of weights.
template <int Pixels, int Vectors, class Source>
OPDOCK_INLINE void add_row(IntegerTile<Pixels, Vectors>& tile, const std::uint8_t* weights,
                           Source words) {
  Words row[Vectors];
  OPDOCK_UNROLL
  for (int vector = 0; vector < Vectors; ++vector) {
    row[vector] = in_register(load_as<Words>(weights + vector * kWordsBytes));
  }
  tile.for_each(
      [&](Ints& sum, int pixel, int vector) { sum = dot(sum, words(pixel, vector), row[vector]); });
}

/// Each channel has a word of its own.
template <int Pixels, int Vectors>
OPDOCK_INLINE void add_depthwise(IntegerTile<Pixels, Vectors>& tile, const Index (&pixels)[Pixels],
                                 PanelWork& work) {
  for_each_step<Vectors * kWordsBytes, false>(work, [&](auto values, auto weights) {
    add_row(tile, weights, [&](int pixel, int vector) {
      return load_as<Words>(values + pixels[pixel] + vector * kWordsBytes);
    });
  });
}

constexpr Index kDepthStep = 4;
constexpr Index kLaneValues = kWordValues;

/// All channels share each word of a pixel.
template <int Pixels, int Vectors>
OPDOCK_INLINE void add_dense(IntegerTile<Pixels, Vectors>& tile, const Index (&pixels)[Pixels],
                             PanelWork& work) {
  constexpr Index kWords = kDepthStep / kWordValues, kRowBytes = Vectors * kWordsBytes;
  // The narrowest tiles have no load and no register to spare for a prefetch.
  constexpr bool kPrefetch = Pixels < 8;
  const auto add_step = [&](auto values, auto weights) {
    OPDOCK_UNROLL
    for (int word = 0; word < kWords; ++word) {
      add_row(tile, weights + word * kRowBytes, [&](int pixel, int) {
        return Words{} + load_as<Word>(values + pixels[pixel] + word * kWordBytes);
      });
    }
  };
  for_each_step<kWords * kRowBytes, kPrefetch>(work, add_step);
#if defined(OPDOCK_ISA_AVX2_BYTES)
  const RepeatedSteps& repeated = afresh(work.repeated);
  for (Index at = 0; at < repeated.count; ++at) {
    add_step(stepped(work.data, work.steps[repeated.positions[at]]),
             repeated.weights + at * kRowBytes);
  }
#endif
}

}  // namespace opdock::OPDOCK_ISA
