// Inputs are copied into the form that `dot` takes, once, so that no inner loop converts anything.
#pragma once

#include <utility>

#include "quantized_conv/microkernels.hpp"
#include "simd/dot.hpp"

namespace opdock::OPDOCK_ISA {

/// Calls `visit(at, load)` for vectors that cover `count` bytes. The last overlaps its neighbour.
template <class Visit>
OPDOCK_INLINE void cover(Index count, Visit visit) {
  if (count < kVectorBytes) {
    return visit(0, [=](const std::uint8_t* source) { return load_first(source, count); });
  }
  const auto load = [](const std::uint8_t* source) { return load_as(source); };
  for (Index at = 0; at < count - kVectorBytes; at += kVectorBytes) visit(at, load);
  visit(count - kVectorBytes, load);
}

OPDOCK_INLINE void store_values(std::uint8_t* target, Bytes bytes) {
  if constexpr (sizeof(Value) == 1) return store_as(target, bytes);
  const auto [low, high] = widen(bytes);
  store_as(target, low);
  store_as(target + kVectorBytes, high);
}

/// Two vectors at a time while there are that many: an in-order core has the other to work on.
OPDOCK_INLINE void stage_run(const std::uint8_t* source, Index count, Bytes flips,
                             std::uint8_t* target) {
  constexpr Index kPair = 2 * kVectorBytes;
  Index done = 0;
  for (; done + kPair <= count; done += kPair) {
    const Bytes first = load_as(source + done), second = load_as(source + done + kVectorBytes);
    store_values(target + bytes_of<Value>(done), first ^ flips);
    store_values(target + bytes_of<Value>(done + kVectorBytes), second ^ flips);
  }
  if (done == count) return;
  if (done > 0) done = lesser(done, count - kVectorBytes);
  cover(count - done, [&](Index at, auto load) {
    store_values(target + bytes_of<Value>(done + at), load(source + done + at) ^ flips);
  });
}

OPDOCK_FLATTEN inline void stage(const std::uint8_t* source, Index count, std::uint32_t flip,
                                 std::uint8_t* target) {
  stage_run(source, count, splat_word(flip), target);
}

OPDOCK_FLATTEN inline void widen_weights(const std::uint8_t* source, Index count, int least,
                                         std::uint8_t* target) {
  using Shorts = std::int16_t __attribute__((vector_size(kVectorBytes)));
  constexpr Index kPrefetchAhead = 2048;
  const Shorts shift = Shorts{} + static_cast<std::int16_t>(least);
  for (Index at = 0; at < count; at += kVectorBytes) {
    __builtin_prefetch(source + at + kPrefetchAhead);
    const auto [low, high] = widen(load_as(source + at));
    store_as(target + 2 * at, Shorts(low) + shift);
    store_as(target + 2 * at + kVectorBytes, Shorts(high) + shift);
  }
}

OPDOCK_FLATTEN inline void stage_words(const WordRows& arguments, std::uint8_t* target) {
  const WordRows runs = arguments;
  const Bytes flips = splat_word(runs.flip);
  Index first = 0;
  for (Index run = 0; run < runs.count; ++run) {
    if constexpr (kWordValues == 1) {
      stage_run(runs.rows[0] + first, runs.size, flips, target);
    } else {
      cover(runs.size, [&](Index at, auto load) {
        const auto row = [&](int index) {
          return before_zip(load(runs.rows[index] + first + at) ^ flips);
        };
        const Quad words = kWordValues == 2 ? zip_widened(row(0), row(1))
                                            : zip_four(row(0), row(1), row(2), row(3));
        OPDOCK_UNROLL
        for (int part = 0; part < 4; ++part) {
          store_as(target + at * kWordBytes + part * kVectorBytes, words.parts[part]);
        }
      });
    }
    first += runs.source_stride;
    target += runs.target_stride;
  }
}

/// The sums of neighbouring lanes: those of `a`, then those of `b`.
template <int... Lane>
OPDOCK_INLINE Ints pairwise_sums(Ints a, Ints b, std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(a, b, (2 * Lane)...) +
         __builtin_shufflevector(a, b, (2 * Lane + 1)...);
}

OPDOCK_FLATTEN inline void sum_windows(const ProductInput& input, Index values, std::int32_t factor,
                                       std::int32_t* sums) {
  const Bytes ones = Bytes{} + 1;
  const Index whole = (values - 1) / kVectorBytes * kVectorBytes;
  const Bytes last = load_up_to(reinterpret_cast<const std::uint8_t*>(&ones), values - whole);
  for (Index first = 0; first < input.pixels; first += kLanes) {
    Ints totals[kLanes] = {};
    const auto add = [&](const std::uint8_t* data, Bytes weights) {
      OPDOCK_UNROLL
      for (int pixel = 0; pixel < kLanes; ++pixel) {
        const auto words = load_as<Words>(data + input.offsets[first + pixel]);
        totals[pixel] = dot(totals[pixel], words, load_as<Words>(&weights));
      }
    };
    for (const Index* run = input.steps; run < input.steps + input.step_count; ++run) {
      for (Index at = 0; at <= whole; at += kVectorBytes) {
        add(input.data + *run + at, at < whole ? ones : last);
      }
    }
    OPDOCK_UNROLL
    for (int pair = 0; pair < kLanes - 1; ++pair) {
      // A tree of additions, with the array as a circular queue: each takes the two oldest entries
      // and appends one. The last holds the total of each pixel, in that pixel's lane.
      totals[pair] = pairwise_sums(totals[2 * pair % kLanes], totals[(2 * pair + 1) % kLanes],
                                   std::make_integer_sequence<int, kLanes>{});
    }
    store_as(sums + first, Unsigned(totals[kLanes - 2]) * static_cast<std::uint32_t>(factor));
  }
}

}  // namespace opdock::OPDOCK_ISA
