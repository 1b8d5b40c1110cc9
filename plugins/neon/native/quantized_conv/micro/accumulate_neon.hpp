// The inner loops of integer products on NEON, in the order in which an in-order core wants them:
// see simd/in_order_neon.hpp. Every load comes some instructions ahead of its use, between
// products, so the dense loops end by loading for a step that never comes.
#pragma once

#include "quantized_conv/micro/tile.hpp"

namespace opdock::OPDOCK_ISA {

/// Calls `visit(next_values, weights)` for each step of a dense product, which takes `WeightBytes`.
/// Every address is ready a turn before it is used, so that no load and no branch waits for one.
template <Index WeightBytes, class Visit>
OPDOCK_INLINE void for_each_step(PanelWork& work, Visit visit) {
  const std::uint8_t *data = work.data, *weights = work.weights;
  std::uintptr_t upcoming = work.upcoming;
  const Index *step = work.steps + 1, share = work.upcoming_share;
  Index offset = *step, left = work.steps_end - work.steps;
  do {
    const std::uint8_t* next_values = in_order::plus(data, offset);
    offset = in_order::load<Index>(++step);
    __builtin_prefetch(reinterpret_cast<const void*>(upcoming), 0, 2);
    upcoming = in_order::plus(upcoming, share);
    left = in_order::plus(left, -1);
    visit(next_values, weights);
    weights = in_order::plus(weights, WeightBytes);
  } while (left != 0);
  work.upcoming = upcoming;
}

/// Each channel has a word of its own.
template <int Pixels, int Vectors>
OPDOCK_INLINE void add_depthwise(IntegerTile<Pixels, Vectors>& tile, const Index (&pixels)[Pixels],
                                 PanelWork& work) {
  constexpr int kTogether = kVectorBytes / kWordsBytes;
  const std::uint8_t *data = work.data, *weights = work.weights;
  const Index *step = work.steps, *end = work.steps_end;
  do {
    OPDOCK_UNROLL
    for (int first = 0; first < Vectors; first += kTogether) {
      const std::uint8_t* values = stepped(data + first * kWordsBytes, *step);
      const auto row = in_order::load(weights + first * kWordsBytes);
      Ints words[Pixels];
      OPDOCK_UNROLL
      for (int at = 0; at < Pixels; ++at) words[at] = in_order::load(values + pixels[at]);
      const int parts = lesser(kTogether, Vectors - first);
      OPDOCK_UNROLL
      for (int part = 0; part < parts; ++part) {
        OPDOCK_UNROLL
        for (int pixel = 0; pixel < Pixels; ++pixel) {
          Ints& sum = tile.sums[pixel][first + part];
          if constexpr (kTogether == 1) {
            in_order::sdot(sum, words[pixel], row);
          } else {
            part == 0 ? in_order::smlal_wide(sum, words[pixel], row)
                      : in_order::smlal2_wide(sum, words[pixel], row);
          }
        }
      }
    }
    weights += Vectors * kWordsBytes;
  } while (++step < end);
}

#if defined(OPDOCK_ISA_NEON_I8MM)

constexpr Index kDepthStep = 8;
constexpr Index kLaneValues = kDepthStep;

// `smmla` multiplies eight values of two pixels by the weights of two channels. A pair of pixels
// thus holds its sums as blocks of two by two while the loop lasts.
template <int Pixels, int Vectors>
OPDOCK_INLINE void add_dense(IntegerTile<Pixels, Vectors>& tile, const Index (&pixels)[Pixels],
                             PanelWork& work) {
  constexpr int kPairs = divide_up(Pixels, 2), kRows = 2 * Vectors;
  const auto second_of = [](int pair) { return lesser(2 * pair + 1, Pixels - 1); };
  const auto front = [](Ints a, Ints b) { return Ints(vzip1q_s64(int64x2_t(a), int64x2_t(b))); };
  const auto back = [](Ints a, Ints b) { return Ints(vzip2q_s64(int64x2_t(a), int64x2_t(b))); };
  const auto load_pair = [&](const std::uint8_t* values, int pair) {
    return Ints(vcombine_s8(load_as<int8x8_t>(values + pixels[2 * pair]),
                            load_as<int8x8_t>(values + pixels[second_of(pair)])));
  };
  IntegerTile<kPairs, kRows> blocks;
  blocks.for_each([&](Ints& block, int pair, int index) {
    const Ints a = tile.sums[2 * pair][index / 2], b = tile.sums[second_of(pair)][index / 2];
    block = index % 2 == 0 ? front(a, b) : back(a, b);
  });
  Ints pairs[kPairs];
  OPDOCK_UNROLL
  for (int pair = 0; pair < kPairs; ++pair) pairs[pair] = load_pair(work.data + *work.steps, pair);
  auto row = in_order::load(work.weights);
  for_each_step<kRows * kVectorBytes>(work, [&](auto next_values, auto weights) {
    OPDOCK_UNROLL
    for (int index = 0; index < kRows; ++index) {
      const auto next_row = in_order::load(weights + (index + 1) * kVectorBytes);
      OPDOCK_UNROLL
      for (int pair = 0; pair < kPairs; ++pair) {
        in_order::smmla(blocks.sums[pair][index], pairs[pair], row);
        if (index == kRows - 1) pairs[pair] = load_pair(next_values, pair);
      }
      row = next_row;
    }
  });
  tile.for_each([&](Ints& sum, int pixel, int vector) {
    const Ints a = blocks.sums[pixel / 2][2 * vector], b = blocks.sums[pixel / 2][2 * vector + 1];
    sum = pixel % 2 == 0 ? front(a, b) : back(a, b);
  });
}

#elif defined(OPDOCK_ISA_NEON_BYTES)

constexpr Index kDepthStep = 4;
constexpr Index kLaneValues = 2;

// Plain NEON multiplies eight bytes at a time, but only four 16-bit values. A step takes four bytes
// of a pixel, as a front pair and a back pair. `smull` multiplies the front pair by the weights of
// four channels, and `smlal` adds the products of the back pair, which still fit 16 bits. `sadalp`
// then adds neighbouring lanes to the 32-bit sums, on a pipe that does not multiply. Each of the
// three needs the result of the last, so each is done for a whole group of pixels before the next.
template <int Pixels, int Vectors>
struct ByteOperands {
  static constexpr int kGroup = lesser(divide_up(6, Vectors), Pixels);
  template <int First>
  static constexpr int kGroupFrom = lesser(kGroup, Pixels - First);

  /// Each half holds a pair of weights for four channels: first the step's front pairs, then its
  /// back ones.
  Ints rows[Vectors];
  Ints fronts[kGroup];
  Ints backs[kGroup];

  /// Loads what the group of pixels from `First` on needs. Their words wait in `backs`.
  template <int First>
  OPDOCK_INLINE void load(const std::uint8_t* values, const Index (&pixels)[Pixels],
                          const std::uint8_t* weights) {
    OPDOCK_UNROLL
    for (int at = 0; at < kGroupFrom<First>; ++at) {
      backs[at] = in_order::load_word(values + pixels[First + at]);
    }
    if constexpr (First == 0) {
      OPDOCK_UNROLL
      for (int at = 0; at < Vectors; ++at) rows[at] = in_order::load(weights + at * kVectorBytes);
    }
  }

  /// Repeats each pair of those words over a vector.
  template <int First>
  OPDOCK_INLINE void broadcast() {
    OPDOCK_UNROLL
    for (int at = 0; at < kGroupFrom<First>; ++at) fronts[at] = in_order::dup_first(backs[at]);
    OPDOCK_UNROLL
    for (int at = 0; at < kGroupFrom<First>; ++at) in_order::dup_second(backs[at]);
  }

  /// Adds a step to the pixels from `First` on, and readies the first group for the next step.
  template <int First>
  OPDOCK_INLINE void add(IntegerTile<Pixels, Vectors>& tile, const Index (&pixels)[Pixels],
                         const std::uint8_t* values, const std::uint8_t* next_values,
                         const std::uint8_t* next_weights) {
    constexpr int kCount = kGroupFrom<First> * Vectors;
    constexpr int kNext = First + kGroup < Pixels ? First + kGroup : 0;
    Ints products[kCount];
    OPDOCK_UNROLL
    for (int at = 0; at < kCount; ++at) {
      const int half = at % Vectors;
      const Ints front = fronts[at / Vectors], row = rows[half / 2];
      products[at] = half % 2 == 0 ? in_order::smull(front, row) : in_order::smull2(front, row);
    }
    OPDOCK_UNROLL
    for (int at = 0; at < kCount; ++at) {
      const int half = Vectors + at % Vectors;
      const Ints back = backs[at / Vectors], row = rows[half / 2];
      half % 2 == 0 ? in_order::smlal(products[at], back, row)
                    : in_order::smlal2(products[at], back, row);
    }
    load<kNext>(kNext == 0 ? next_values : values, pixels, next_weights);
    OPDOCK_UNROLL
    for (int at = 0; at < kCount; ++at) {
      if (at == kCount / 2) broadcast<kNext>();
      in_order::sadalp(tile.sums[First + at / Vectors][at % Vectors], products[at]);
    }
    if constexpr (kNext != 0) add<kNext>(tile, pixels, values, next_values, next_weights);
  }
};

template <int Pixels, int Vectors>
OPDOCK_INLINE void add_dense(IntegerTile<Pixels, Vectors>& tile, const Index (&pixels)[Pixels],
                             PanelWork& work) {
  constexpr Index kWeightBytes = Vectors * kVectorBytes;
  ByteOperands<Pixels, Vectors> operands;
  const std::uint8_t* values = work.data + *work.steps;
  operands.template load<0>(values, pixels, work.weights);
  operands.template broadcast<0>();
  for_each_step<kWeightBytes>(work, [&](auto next_values, auto weights) {
    operands.template add<0>(tile, pixels, values, next_values, weights + kWeightBytes);
    values = next_values;
  });
}

#else

constexpr Index kDepthStep = sizeof(int8x8_t) / sizeof(Value);
constexpr Index kLaneValues = kWordValues;

// A broadcast would take a slot from the products; multiplying by a lane is free.
template <int Pixels, int Vectors>
OPDOCK_INLINE void add_dense(IntegerTile<Pixels, Vectors>& tile, const Index (&pixels)[Pixels],
                             PanelWork& work) {
  constexpr int kRows = kDepthStep / kWordValues * Vectors;
  int8x8_t values[Pixels];
  const std::uint8_t* first_values = work.data + *work.steps;
  auto row = in_order::load<Words>(work.weights);
  OPDOCK_UNROLL
  for (int at = 0; at < Pixels; ++at) {
    values[at] = in_order::load<int8x8_t>(first_values + pixels[at]);
  }
  for_each_step<kRows * kWordsBytes>(work, [&](auto next_values, auto weights) {
    OPDOCK_UNROLL
    for (int index = 0; index < kRows; ++index) {
      const auto next_row = in_order::load<Words>(weights + (index + 1) * kWordsBytes);
      OPDOCK_UNROLL
      for (int pixel = 0; pixel < Pixels; ++pixel) {
        in_order::add_by_lane(tile.sums[pixel][index % Vectors], row, values[pixel],
                              index / Vectors);
        if (index == kRows - 1) {
          values[pixel] = in_order::load<int8x8_t>(next_values + pixels[pixel]);
        }
      }
      row = next_row;
    }
  });
}

#endif

}  // namespace opdock::OPDOCK_ISA
