// One row times a matrix that is read where it lies. Packing it would cost as much as several rows.
#pragma once

#include "float/micro/elementwise.hpp"
#include "float/micro/epilogue.hpp"

namespace opdock::OPDOCK_ISA {

/// output (+)= the sum of `Count` rows of the matrix, each times its factor.
template <int Count>
OPDOCK_INLINE void add_scaled_rows(const float* factors, const float* rows, Index stride,
                                   Index columns, bool is_first, float* output) {
  Floats splats[Count];
  OPDOCK_UNROLL
  for (int row = 0; row < Count; ++row) splats[row] = splat(factors[row]);
  in_vectors(columns, [&](Index at, Index count) {
    Strider sources(rows + at, stride);
    Floats sum = splat(0);
    OPDOCK_UNROLL
    for (int row = 0; row < Count; ++row) {
      sum = multiply_add(load_up_to(sources.at(row), count), splats[row], sum);
    }
    store_up_to(output + at, is_first ? sum : sum + load_up_to(output + at, count), count);
  });
}

/// The matrix is [depth][columns], and is read along its rows, a few at a time.
OPDOCK_FLATTEN inline void row_times_matrix(const ThinProduct& arguments, float* output) {
  constexpr int kRows = 8;
  const auto [row, matrix, stride, depth, columns] = arguments;
  Index at = 0;
  for (; at + kRows <= depth; at += kRows) {
    add_scaled_rows<kRows>(row + at, matrix + at * stride, stride, columns, at == 0, output);
  }
  for (; at < depth; ++at) {
    add_scaled_rows<1>(row + at, matrix + at * stride, stride, columns, at == 0, output);
  }
}

/// The matrix is [columns][depth]. Each lane of a result is the total of one vector of sums.
OPDOCK_FLATTEN inline void row_times_transposed(const ThinProduct& arguments, float* output) {
  const ThinProduct product = arguments;
  in_vectors(product.columns, [&](Index first, Index columns) {
    Floats sums[kLanes] = {};
    in_vectors(product.depth, [&](Index at, Index count) {
      const Floats values = load_up_to(product.row + at, count);
      Strider sources(product.matrix + first * product.stride + at, product.stride);
      OPDOCK_UNROLL
      for (int column = 0; column < kLanes; ++column) {
        const float* source = sources.at(column);
        if (column >= columns) continue;
        sums[column] = multiply_add(load_up_to(source, count), values, sums[column]);
      }
    });
    OPDOCK_UNROLL
    for (int half = kLanes / 2; half > 0; half /= 2) {
      OPDOCK_UNROLL
      for (int at = 0; at < half; ++at) sums[at] = add_pairs(sums[2 * at], sums[2 * at + 1]);
    }
    store_up_to(output + first, sums[0], columns);
  });
}

}  // namespace opdock::OPDOCK_ISA
