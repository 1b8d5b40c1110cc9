// Transposes in tiles of registers. Each 16 bytes of the registers hold a square of their own, so
// that no shuffle crosses them; the squares of a tile lie one below the other in the source.
#pragma once

#include <utility>

#include "movement/microkernels.hpp"
#include "simd/bytes.hpp"

namespace opdock::OPDOCK_ISA {

constexpr int kSquares = kVectorBytes / kSquareBytes;

// Arm's cores notice for themselves when whole lines are written.
#if defined(OPDOCK_SIMD_AVX2)
constexpr bool kHasStreams = true;
OPDOCK_INLINE void stream(std::uint8_t* target, Bytes v) {
  _mm256_stream_si256(reinterpret_cast<__m256i*>(target), __m256i(v));
}
OPDOCK_INLINE void finish_streams() { _mm_sfence(); }
#else
constexpr bool kHasStreams = false;
OPDOCK_INLINE void stream(std::uint8_t* target, Bytes v) { store_as(target, v); }
OPDOCK_INLINE void finish_streams() {}
#endif

template <class T>
struct TransposeTile {
  using Element = T;
  static constexpr int kSide = kSquareBytes / sizeof(Element);
  static constexpr int kWidth = kSide;
  static constexpr int kHeight = kSquares * kSide;
  typedef Element Row __attribute__((vector_size(kVectorBytes)));

  /// Interleaves the halves of each square's row that start at its lane `First`.
  template <int First, int... Lane>
  static OPDOCK_INLINE Row zip(Row a, Row b, std::integer_sequence<int, Lane...>) {
    return __builtin_shufflevector(
        a, b, (Lane / kSide * kSide + First + Lane % kSide / 2 + Lane % 2 * kHeight)...);
  }

  /// Calls `store(row)` for each row of the result.
  template <class Store>
  static OPDOCK_INLINE void transpose(const std::uint8_t* source, Index stride, Store store) {
    transpose(source, stride, kSide * stride, store);
  }

  /// The same for squares that start `gap` bytes apart.
  template <class Store>
  static OPDOCK_INLINE void transpose(const std::uint8_t* source, Index stride, Index gap,
                                      Store store) {
    const auto next_row = [&](int) {
      const Bytes row = load_parts<kSquareBytes>([&](int square) { return source + square * gap; });
      source = stepped(source, stride);
      return Row(row);
    };
    transpose_rows(next_row, store);
  }

  /// The same for the rows that `load(index)` gives, in turn.
  template <class Load, class Store>
  static OPDOCK_INLINE void transpose_rows(Load load, Store store) {
    constexpr auto kEachLane = std::make_integer_sequence<int, kHeight>{};
    Row rows[kSide], zipped[kSide];
    OPDOCK_UNROLL
    for (int row = 0; row < kSide; ++row) rows[row] = load(row);
    // log2(side) perfect shuffles of the rows make the transpose.
    OPDOCK_UNROLL
    for (int round = 0; round < __builtin_ctz(kSide); ++round) {
      OPDOCK_UNROLL
      for (int row = 0; row < kSide / 2; ++row) {
        zipped[2 * row] = zip<0>(rows[row], rows[row + kSide / 2], kEachLane);
        zipped[2 * row + 1] = zip<kSide / 2>(rows[row], rows[row + kSide / 2], kEachLane);
      }
      OPDOCK_UNROLL
      for (int row = 0; row < kSide; ++row) rows[row] = zipped[row];
    }
    OPDOCK_UNROLL
    for (int row = 0; row < kSide; ++row) store(Bytes(rows[row]));
  }
};

/// Fetches the source of the next block into the cache, a line at a time.
struct LineFetcher {
  std::uintptr_t row;
  Index stride;
  Index row_bytes;
  Index at = 0;

  OPDOCK_INLINE void fetch() {
    __builtin_prefetch(reinterpret_cast<const void*>(row + at), 0, 2);
    if ((at += kCacheLine) < row_bytes) return;
    at = 0;
    row += stride;
  }
};

enum class Distance { near, far, streamed };

// The last tile of each axis overlaps its neighbour, so edges need no code of their own.
template <class Tile, Distance From>
OPDOCK_NOINLINE OPDOCK_FLATTEN void transpose_tiles(const TransposeBlock block) {
  constexpr Index kSize = sizeof(typename Tile::Element);
  constexpr Index kWidth = Tile::kWidth, kHeight = Tile::kHeight, kRowsAhead = greater(kWidth, 16);
  constexpr int kFetchedLines =
      From == Distance::near ? 0 : divide_up(kWidth * kVectorBytes, kCacheLine);
  const Index row_bytes = block.columns * kSize;
  LineFetcher upcoming{reinterpret_cast<std::uintptr_t>(block.source) + row_bytes + kCacheLine - 1,
                       block.source_stride, row_bytes};
  for (Index next_column = 0; next_column < block.columns; next_column += kWidth) {
    const Index column = lesser(next_column, block.columns - kWidth);
    for (Index next_row = 0; next_row < block.rows; next_row += kHeight) {
      const Index row = lesser(next_row, block.rows - kHeight);
      for (int line = 0; line < kFetchedLines; ++line) upcoming.fetch();
      std::uint8_t* target = block.target + column * block.target_stride + row * kSize;
      const auto store_row = [&](Bytes bytes) {
        if constexpr (From == Distance::far) {
          const auto ahead = reinterpret_cast<std::uintptr_t>(target) +
                             kRowsAhead * block.target_stride + kCacheLine - 1;
          __builtin_prefetch(reinterpret_cast<void*>(ahead), 1);
        }
        From == Distance::streamed ? stream(target, bytes) : store_as(target, bytes);
        target = stepped(target, block.target_stride);
      };
      Tile::transpose(block.source + row * block.source_stride + column * kSize,
                      block.source_stride, store_row);
    }
  }
  if constexpr (From == Distance::streamed) finish_streams();
}

}  // namespace opdock::OPDOCK_ISA
