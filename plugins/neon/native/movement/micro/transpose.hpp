// Transposes and copies of blocks of any size.
#pragma once

#include "movement/micro/tiles.hpp"

namespace opdock::OPDOCK_ISA {

/// For rows that fill a square but not a tile: its squares overlap.
template <class Element>
OPDOCK_FLATTEN void transpose_squares(const TransposeBlock block) {
  constexpr Index kSize = sizeof(Element), kSide = TransposeTile<Element>::kSide;
  static_assert(kSquares <= 2);
  const Index gap = block.rows - kSide;
  for (Index next_column = 0; next_column < block.columns; next_column += kSide) {
    const Index column = lesser(next_column, block.columns - kSide);
    std::uint8_t* target = block.target + column * block.target_stride;
    TransposeTile<Element>::transpose(block.source + column * kSize, block.source_stride,
                                      gap * block.source_stride, [&](Bytes bytes) {
                                        OPDOCK_UNROLL
                                        for (int square = 0; square < kSquares; ++square) {
                                          store_part<kSquareBytes>(target + square * gap * kSize,
                                                                   bytes, square);
                                        }
                                        target += block.target_stride;
                                      });
  }
}

template <class Element>
void transpose_one_by_one(const TransposeBlock block) {
  constexpr Index kSize = sizeof(Element);
  const auto move = [&](Index row, Index column) {
    __builtin_memcpy(block.target + column * block.target_stride + row * kSize,
                     block.source + row * block.source_stride + column * kSize, kSize);
  };
  const bool is_tall = block.rows > block.columns;
  for (Index column = 0; is_tall && column < block.columns; ++column) {
    for (Index row = 0; row < block.rows; ++row) move(row, column);
  }
  for (Index row = 0; !is_tall && row < block.rows; ++row) {
    for (Index column = 0; column < block.columns; ++column) move(row, column);
  }
}

template <class Element>
void transpose_elements(const TransposeBlock& block) {
  using Tile = TransposeTile<Element>;
  if (lesser(block.rows, block.columns) < Tile::kSide) return transpose_one_by_one<Element>(block);
  if (kSquares > 1 && block.rows < Tile::kHeight) return transpose_squares<Element>(block);
  // A processor has few buffers in which to gather the lines of streams.
  if constexpr (kHasStreams && Tile::kSide <= 4) {
    const std::uintptr_t edges = reinterpret_cast<std::uintptr_t>(block.target) |
                                 block.target_stride | bytes_of<Element>(block.rows);
    if (block.streams && edges % kCacheLine == 0) {
      return transpose_tiles<Tile, Distance::streamed>(block);
    }
  }
  block.prefetch ? transpose_tiles<Tile, Distance::far>(block)
                 : transpose_tiles<Tile, Distance::near>(block);
}

inline void transpose(const TransposeBlock& block, Index element_size) {
  if (element_size == 1) return transpose_elements<std::uint8_t>(block);
  if (element_size == 2) return transpose_elements<std::uint16_t>(block);
  if (element_size == 4) return transpose_elements<std::uint32_t>(block);
  transpose_elements<std::uint64_t>(block);
}

/// The ends overlap the rest, whose stores are aligned.
OPDOCK_INLINE void copy_run(const std::uint8_t* source, std::uint8_t* target, Index bytes) {
  const auto copy = [=](Index at) { store_as(target + at, load_as(source + at)); };
  copy(0);
  Index at = kVectorBytes - reinterpret_cast<std::uintptr_t>(target) % kVectorBytes;
  for (; at + 2 * kVectorBytes < bytes; at += 2 * kVectorBytes) {
    copy(at);
    copy(at + kVectorBytes);
  }
  if (at + kVectorBytes < bytes) copy(at);
  copy(bytes - kVectorBytes);
}

inline void copy_rows(const TransposeBlock& arguments, Index row_bytes) {
  TransposeBlock block = arguments;
  for (Index row = 0; row < block.rows; ++row) {
    // The next block's part of this row: the processor does not follow so many streams itself.
    const auto next = reinterpret_cast<std::uintptr_t>(block.source) + row_bytes;
    for (Index at = 0; block.prefetch && at <= row_bytes; at += kCacheLine) {
      __builtin_prefetch(reinterpret_cast<const void*>(next + at), 0, 2);
    }
    copy_run(block.source, block.target, row_bytes);
    block.source += block.source_stride;
    block.target += block.target_stride;
  }
}

}  // namespace opdock::OPDOCK_ISA
