// How each instruction set multiplies a column of a sliding window: see sliding.hpp.
//
//   load_row<Channels>(source)    a row's values, each part from the address `source(part)`
//   splat_values(bytes)           the same for a word of four equal bytes
//   as_words(row)                 the rows of one word, `row(0)` and on, as the products take them
//   add_products<Rows>(sums, words, weights)   `weights(part)` gives one vector of the word's
//   in_channel_order(bytes)       from what `Requantizer::pack` makes of the sums
#pragma once

#include "quantized_conv/micro/requantize.hpp"
#include "simd/dot.hpp"

#if defined(OPDOCK_SIMD_VNNI) || defined(OPDOCK_ISA_AVX2) || \
    (defined(OPDOCK_SIMD_NEON) && !defined(OPDOCK_ISA_NEON))
#define OPDOCK_SLIDES
#endif

namespace opdock::OPDOCK_ISA {

constexpr Index kStripChannels = kVectorBytes / Index{sizeof(Value)};
constexpr int kStripVectors = kStripChannels / kLanes;

/// 32 bits for each channel of a strip: its sum, or a word of values or of weights.
struct StripWords {
  Ints parts[kStripVectors];
};

#if defined(OPDOCK_ISA_NEON_BYTES)
constexpr bool kZipsColumns = false;
#else
constexpr bool kZipsColumns = true;
#endif

#if defined(OPDOCK_ISA_AVX2)

template <int Channels, class Source>
OPDOCK_INLINE Bytes load_row(Source source) {
  if constexpr (Channels == 8) {
    const auto half = [&](int part) { return load_as<std::int64_t>(source(part)); };
    return Bytes(_mm256_cvtepu8_epi16(_mm_set_epi64x(half(1), half(0))));
  }
  return Bytes(_mm256_cvtepu8_epi16(load_as<__m128i>(source(0))));
}

OPDOCK_INLINE Bytes splat_values(std::uint32_t bytes) { return splat_word(bytes & 0x00ff00ff); }

template <class Row>
OPDOCK_INLINE StripWords as_words(Row row) {
  const auto [low, high] = zip<2>(row(0), row(1));
  return {{Ints(low), Ints(high)}};
}

OPDOCK_INLINE Bytes in_channel_order(Bytes bytes) {
  return Bytes(_mm256_permute4x64_epi64(__m256i(bytes), 0b1000));
}

#elif defined(OPDOCK_SLIDES)

template <int Channels, class Source>
OPDOCK_INLINE Bytes load_row(Source source) {
  return load_parts<Channels>(source);
}

OPDOCK_INLINE Bytes splat_values(std::uint32_t bytes) { return splat_word(bytes); }

template <class Row>
OPDOCK_INLINE StripWords as_words(Row row) {
  if constexpr (!kZipsColumns) return {{Ints(row(0)), Ints(row(1)), Ints(row(2)), Ints(row(3))}};
  const Quad words = zip_four(row(0), row(1), row(2), row(3));
  return {{words.parts[0], words.parts[1], words.parts[2], words.parts[3]}};
}

OPDOCK_INLINE Bytes in_channel_order(Bytes bytes) { return bytes; }

#endif

#if defined(OPDOCK_ISA_NEON_BYTES)

// Each vector is a row. The products of two rows still fit 16 bits, and are widened together.
template <int Rows, class Weights>
OPDOCK_INLINE void add_products(StripWords& sums, const StripWords& words, Weights weights) {
  constexpr int kPairs = divide_up(Rows, 2);
  Ints lows[kPairs], highs[kPairs];
  OPDOCK_UNROLL
  for (int pair = 0; pair < kPairs; ++pair) {
    const Ints factors = weights(2 * pair);
    lows[pair] = in_order::smull(words.parts[2 * pair], factors);
    highs[pair] = in_order::smull2(words.parts[2 * pair], factors);
  }
  OPDOCK_UNROLL
  for (int pair = 0; pair < Rows / 2; ++pair) {
    const Ints factors = weights(2 * pair + 1);
    in_order::smlal(lows[pair], words.parts[2 * pair + 1], factors);
    in_order::smlal2(highs[pair], words.parts[2 * pair + 1], factors);
  }
  OPDOCK_UNROLL
  for (int pair = kPairs - 1; pair >= 0; --pair) {
    in_order::saddw(sums.parts[0], lows[pair]);
    in_order::saddw2(sums.parts[1], lows[pair]);
    in_order::saddw(sums.parts[2], highs[pair]);
    in_order::saddw2(sums.parts[3], highs[pair]);
  }
}

#elif defined(OPDOCK_SLIDES)

template <int Rows, class Weights>
OPDOCK_INLINE void add_products(StripWords& sums, const StripWords& words, Weights weights) {
  Ints factors[kStripVectors];
  OPDOCK_UNROLL
  for (int part = 0; part < kStripVectors; ++part) factors[part] = weights(part);
  OPDOCK_UNROLL
  for (int part = 0; part < kStripVectors; ++part) {
#if defined(OPDOCK_SIMD_NEON)
    in_order::sdot(sums.parts[part], words.parts[part], factors[part]);
#else
    sums.parts[part] = dot(sums.parts[part], words.parts[part], factors[part]);
#endif
  }
}

#endif

}  // namespace opdock::OPDOCK_ISA
