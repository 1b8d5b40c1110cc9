// The integer sums of one group: some rows of rounded values times the codes of a panel.
//
// Each instruction set has its own `CodeSums<Bits, Rows>`, which starts at zero:
//
//   add_step(codes, values)   adds one step, of which the rows lie side by side
//   sum(row, vector)          the sums of one vector of channels
//   kCodeOffset               what it has added to every code
//
// `WordSums` can do the same for several panels, whose vectors are numbered through.
#pragma once

#include <type_traits>

#include "packed/micro/panel.hpp"
#include "simd/dot.hpp"

namespace opdock::OPDOCK_ISA {

/// The codes that meet the front (0) or the back (1) four values of a step, a byte each.
template <int Bits>
OPDOCK_INLINE Bytes load_codes(const std::uint8_t* step, int half, int vector) {
  if constexpr (Bits == 8) return load_as(step + half * kCacheLine + vector * kVectorBytes);
  const Bytes pairs = load_as(step + vector * kVectorBytes);
  return half == 0 ? pairs & 15 : pairs >> 4;
}

/// Where one vector holds a whole panel, it takes two panels to repay each load of a value.
constexpr int kTilePanels = kPackedVectors == 1 ? 2 : 1;

template <int Bits, int Rows, int Panels>
struct WordSums;

#if defined(OPDOCK_ISA_NEON_DOT) || defined(OPDOCK_ISA_NEON_I8MM)

template <int Bits, int Rows>
struct DotSums {
  static constexpr int kCodeOffset = 0;
  Ints sums[Rows][kPackedVectors] = {};

  OPDOCK_INLINE void add_step(const std::uint8_t* step, const std::int8_t* values) {
    int8x8_t words[Rows];
    OPDOCK_UNROLL
    for (int row = 0; row < Rows; ++row) words[row] = vld1_s8(values + row * kStepValues);
    OPDOCK_UNROLL
    for (int vector = 0; vector < kPackedVectors; ++vector) {
      const auto front = Words(load_codes<Bits>(step, 0, vector));
      const auto back = Words(load_codes<Bits>(step, 1, vector));
      OPDOCK_UNROLL
      for (int row = 0; row < Rows; ++row) {
        sums[row][vector] = dot_by_lane<0>(sums[row][vector], words[row], front);
      }
      OPDOCK_UNROLL
      for (int row = 0; row < Rows; ++row) {
        sums[row][vector] = dot_by_lane<1>(sums[row][vector], words[row], back);
      }
    }
  }

  OPDOCK_INLINE Ints sum(int row, int vector) const { return sums[row][vector]; }
};

#endif

#if defined(OPDOCK_ISA_NEON_I8MM)

constexpr int kTileRows = 6;
constexpr Index kProductsPerCycle = 48;

/// `smmla` multiplies a step of two rows by that of two channels, into a block of two by two.
template <int Bits, int Rows>
struct CodeSums {
  static constexpr int kCodeOffset = 0;
  static constexpr int kPairs = divide_up(Rows, 2);
  Ints blocks[kPairs][kPackedVectors][2] = {};

  OPDOCK_INLINE void add_step(const std::uint8_t* step, const std::int8_t* values) {
    int8x16_t pairs[kPairs];
    OPDOCK_UNROLL
    for (int pair = 0; pair < kPairs; ++pair) {
      const std::int8_t* own = values + 2 * pair * kStepValues;
      pairs[pair] = 2 * pair + 1 < Rows ? vld1q_s8(own) : vcombine_s8(vld1_s8(own), vdup_n_s8(0));
    }
    OPDOCK_UNROLL
    for (int vector = 0; vector < kPackedVectors; ++vector) {
      const auto front = Ints(load_codes<Bits>(step, 0, vector));
      const auto back = Ints(load_codes<Bits>(step, 1, vector));
      OPDOCK_UNROLL
      for (int half = 0; half < 2; ++half) {
        const Ints channels = half == 0 ? vzip1q_s32(front, back) : vzip2q_s32(front, back);
        OPDOCK_UNROLL
        for (int pair = 0; pair < kPairs; ++pair) {
          Ints& block = blocks[pair][vector][half];
          block = vmmlaq_s32(block, pairs[pair], int8x16_t(channels));
        }
      }
    }
  }

  OPDOCK_INLINE Ints sum(int row, int vector) const {
    const auto a = int64x2_t(blocks[row / 2][vector][0]), b = int64x2_t(blocks[row / 2][vector][1]);
    return Ints(row % 2 == 0 ? vzip1q_s64(a, b) : vzip2q_s64(a, b));
  }
};

template <int Bits>
struct CodeSums<Bits, 1> : DotSums<Bits, 1> {};

#elif defined(OPDOCK_ISA_NEON_DOT)

constexpr int kTileRows = 5;
constexpr Index kProductsPerCycle = 24;

template <int Bits, int Rows>
using CodeSums = DotSums<Bits, Rows>;

#elif defined(OPDOCK_SIMD_NEON)

constexpr int kTileRows = 2;
constexpr Index kProductsPerCycle = 8;

/// Products of bytes come eight at a time, for two channels. With 4-bit codes a whole group of them
/// fits 16 bits, and with 8-bit codes the two of one step do.
template <int Bits, int Rows>
struct CodeSums {
  static constexpr int kCodeOffset = 0;
  std::conditional_t<Bits == 4, int16x8_t, Ints> halves[Rows][kPackedVectors][2] = {};

  OPDOCK_INLINE void add_step(const std::uint8_t* step, const std::int8_t* values) {
    int8x16_t fronts[Rows], backs[Rows];
    OPDOCK_UNROLL
    for (int row = 0; row < Rows; ++row) {
      const auto words = int32x2_t(vld1_s8(values + row * kStepValues));
      fronts[row] = int8x16_t(vdupq_lane_s32(words, 0));
      backs[row] = int8x16_t(vdupq_lane_s32(words, 1));
    }
    OPDOCK_UNROLL
    for (int vector = 0; vector < kPackedVectors; ++vector) {
      const auto a = int8x16_t(load_codes<Bits>(step, 0, vector));
      const auto b = int8x16_t(load_codes<Bits>(step, 1, vector));
      OPDOCK_UNROLL
      for (int row = 0; row < Rows; ++row) {
        const int8x16_t front = fronts[row], back = backs[row];
        auto& [low, high] = halves[row][vector];
        if constexpr (Bits == 4) {
          const int16x8_t begun = vmlal_s8(low, vget_low_s8(a), vget_low_s8(front));
          low = vmlal_s8(begun, vget_low_s8(b), vget_low_s8(back));
          high = vmlal_high_s8(vmlal_high_s8(high, a, front), b, back);
        } else {
          const int16x8_t begun = vmull_s8(vget_low_s8(a), vget_low_s8(front));
          low = vpadalq_s16(low, vmlal_s8(begun, vget_low_s8(b), vget_low_s8(back)));
          high = vpadalq_s16(high, vmlal_high_s8(vmull_high_s8(a, front), b, back));
        }
      }
    }
  }

  OPDOCK_INLINE Ints sum(int row, int vector) const {
    const auto& [low, high] = halves[row][vector];
    if constexpr (Bits == 4) {
      return vpaddlq_s16(vpaddq_s16(low, high));
    } else {
      return vpaddq_s32(low, high);
    }
  }
};

#else

// Elsewhere a word of values is repeated in every lane, and `WordProduct` multiplies it by one
// vector of codes.
#if defined(OPDOCK_SIMD_VNNI)

constexpr int kTileRows = kLanes == 16 ? 8 : 6;
constexpr Index kProductsPerCycle = kLanes == 16 ? 80 : 64;

/// The instruction wants its codes unsigned.
template <int Bits>
struct WordProduct {
  static constexpr int kCodeOffset = Bits == 8 ? 128 : 0;
  Bytes codes;

  OPDOCK_INLINE void set(Bytes stored) { codes = stored ^ std::uint8_t{kCodeOffset}; }
  OPDOCK_INLINE Ints add(Ints sums, Bytes values) const {
    return dot(sums, Words(codes), Words(values));
  }
  static OPDOCK_INLINE Ints widened(Ints sums) { return sums; }
};

#elif defined(OPDOCK_SIMD_AVX2)

constexpr int kTileRows = 4;
constexpr Index kProductsPerCycle = 40;

/// `vpmaddubsw` multiplies unsigned bytes by signed ones, and adds pairs in 16 bits. With 4-bit
/// codes a whole group stays in those. An 8-bit code hands its sign to the value, so that the sum
/// of one pair just fits.
template <int Bits>
struct WordProduct {
  static constexpr int kCodeOffset = 0;
  __m256i codes;
  __m256i magnitudes;

  OPDOCK_INLINE void set(Bytes stored) {
    codes = __m256i(stored);
    magnitudes = Bits == 8 ? _mm256_abs_epi8(codes) : codes;
  }

  // Left to itself, the compiler gathers products first and spills, or moves the sums about.
  OPDOCK_INLINE Ints add(Ints sums, Bytes values) const {
    if constexpr (Bits == 4) {
      Ints products;
      asm volatile("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
                   : "+x"(sums), "=&x"(products)
                   : "x"(codes), "x"(values));
      return sums;
    }
    const __m256i signed_values = _mm256_sign_epi8(__m256i(values), codes);
    return dot(sums, Words(_mm256_maddubs_epi16(magnitudes, signed_values)), ones());
  }

  static OPDOCK_INLINE Ints widened(Ints sums) {
    return Bits == 4 ? dot_pairs(sums, ones()) : sums;
  }
  static OPDOCK_INLINE Ints ones() { return Ints(_mm256_set1_epi16(1)); }
};

#else

constexpr int kTileRows = 2;
constexpr Index kProductsPerCycle = 4;

template <int Bits>
struct WordProduct {
  using Pairs = std::int16_t __attribute__((vector_size(kVectorBytes)));
  static constexpr int kCodeOffset = 0;
  Bytes codes;

  OPDOCK_INLINE void set(Bytes stored) { codes = stored; }
  OPDOCK_INLINE Ints add(Ints sums, Bytes values) const {
    const auto evens = [](Bytes v) { return Pairs(Unsigned(v) << 8) >> 8; };
    const auto odds = [](Bytes v) { return Pairs(v) >> 8; };
    const auto pairs = Ints(evens(codes) * evens(values) + odds(codes) * odds(values));
    return sums + (Ints(Unsigned(pairs) << 16) >> 16) + (pairs >> 16);
  }
  static OPDOCK_INLINE Ints widened(Ints sums) { return sums; }
};

#endif

template <int Bits, int Rows, int Panels>
struct WordSums {
  static constexpr int kCodeOffset = WordProduct<Bits>::kCodeOffset;
  static constexpr int kVectors = Panels * kPackedVectors;
  Index panel_bytes = 0;
  Ints sums[Rows][kVectors] = {};

  OPDOCK_INLINE void add_step(const std::uint8_t* step, const std::int8_t* values) {
    OPDOCK_UNROLL
    for (int half = 0; half < 2; ++half) {
      WordProduct<Bits> products[kVectors];
      OPDOCK_UNROLL
      for (int at = 0; at < kVectors; ++at) {
        const std::uint8_t* own = step + at / kPackedVectors * panel_bytes;
        products[at].set(in_register(load_codes<Bits>(own, half, at % kPackedVectors)));
      }
      OPDOCK_UNROLL
      for (int row = 0; row < Rows; ++row) {
        const Bytes word =
            splat_word(load_as<std::uint32_t>(values + row * kStepValues + 4 * half));
        OPDOCK_UNROLL
        for (int at = 0; at < kVectors; ++at) {
          sums[row][at] = products[at].add(sums[row][at], word);
        }
      }
    }
  }

  OPDOCK_INLINE Ints sum(int row, int vector) const {
    return WordProduct<Bits>::widened(sums[row][vector]);
  }
};

template <int Bits, int Rows>
struct CodeSums : WordSums<Bits, Rows, 1> {};

#if defined(OPDOCK_SIMD_VNNI)

/// One row does not repay shifting the high nibbles down. They are summed where they are, sixteen
/// times too large, which also halves the chain of sums that wait for each other.
template <>
struct CodeSums<4, 1> {
  static constexpr int kCodeOffset = 0;
  Ints lows[kPackedVectors] = {}, highs[kPackedVectors] = {};

  OPDOCK_INLINE void add_step(const std::uint8_t* step, const std::int8_t* values) {
    const auto front = Words(splat_word(load_as<std::uint32_t>(values)));
    const auto back = Words(splat_word(load_as<std::uint32_t>(values + 4)));
    OPDOCK_UNROLL
    for (int vector = 0; vector < kPackedVectors; ++vector) {
      const Bytes pairs = in_register(load_as(step + vector * kVectorBytes));
      lows[vector] = dot(lows[vector], Words(pairs & 0x0f), front);
      highs[vector] = dot(highs[vector], Words(pairs & 0xf0), back);
    }
  }

  OPDOCK_INLINE Ints sum(int, int vector) const { return lows[vector] + (highs[vector] >> 4); }
};

#endif

#endif

}  // namespace opdock::OPDOCK_ISA
