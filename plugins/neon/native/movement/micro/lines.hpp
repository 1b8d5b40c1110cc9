// Transposes on AVX-512, whose vectors are whole cache lines. They pay where shuffles, and not the
// memory, set the pace: for bytes, and between pixels and planes. The rest is left to AVX2.
#pragma once

#include "movement/micro/shuffle.hpp"

namespace opdock::OPDOCK_ISA {

/// 64 by 64 bytes. It reads and writes each line once, so no stride is too crowded for it.
struct LineTile {
  using Element = std::uint8_t;
  using Squares = TransposeTile<Element>;
  static constexpr int kWidth = kVectorBytes;
  static constexpr int kHeight = kVectorBytes;

  template <class Store>
  static OPDOCK_INLINE void transpose(const std::uint8_t* source, Index stride, Store store) {
    Squares::Row stacks[kSquares][Squares::kSide];
    for (int row = 0; row < Squares::kSide; ++row, source += stride) {
      Bytes lines[kSquares];
      OPDOCK_UNROLL
      for (int at = 0; at < kSquares; ++at)
        lines[at] = load_as(source + at * kSquareBytes * stride);
      deal_squares<true>(lines);
      OPDOCK_UNROLL
      for (int at = 0; at < kSquares; ++at) stacks[at][row] = lines[at];
    }
    for (const auto& stack : stacks)
      Squares::transpose_rows([&](int row) { return stack[row]; }, store);
  }
};

inline void transpose_lines(const TransposeBlock& block, Index element_size) {
  if (element_size > 1 || lesser(block.rows, block.columns) < kVectorBytes) {
    return avx2::kMovementMicrokernels.transpose(block, element_size);
  }
  block.prefetch ? transpose_tiles<LineTile, Distance::far>(block)
                 : transpose_tiles<LineTile, Distance::near>(block);
}

inline void regroup_lines(const TransposeBlock& block, const Regrouping& regrouping) {
  const Index pixels = regrouping.to_planes ? block.rows : block.columns;
  const bool fills_line = pixels * regrouping.element_size >= kVectorBytes;
  (fills_line ? regroup<> : avx2::kMovementMicrokernels.regroup)(block, regrouping);
}

}  // namespace opdock::OPDOCK_ISA
