// Matrix products in the types that few models use. Nothing is packed, and integers wrap around.
#pragma once

#include "generic/microkernels.hpp"
#include "simd/bytes.hpp"

namespace opdock::OPDOCK_ISA {

/// A tile of the output, with its sums in registers. `Lanes` is T, or a vector of it.
template <class T, class Lanes, int Rows, int Vectors>
OPDOCK_INLINE void plain_tile(const PlainProduct& product, Index row, Index column) {
  constexpr Index kWidth = sizeof(Lanes) / sizeof(T);
  const Index depth = product.depth, stride = product.columns;
  const T* a = static_cast<const T*>(product.a) + row * depth;
  const T* b = static_cast<const T*>(product.b);
  Lanes sums[Rows * Vectors] = {};
  for (Index step = 0; step < depth; ++step) {
    OPDOCK_UNROLL
    for (int at = 0; at < Rows * Vectors; ++at) {
      const T* values = b + step * stride + column + at % Vectors * kWidth;
      sums[at] += a[at / Vectors * depth + step] * load_as<Lanes>(values);
    }
  }
  T* output = static_cast<T*>(product.output) + row * stride + column;
  OPDOCK_UNROLL
  for (int at = 0; at < Rows * Vectors; ++at) {
    store_as(output + at / Vectors * stride + at % Vectors * kWidth, sums[at]);
  }
}

/// Takes as many whole strips of columns as there are from `column` on, and moves that past them.
template <class T, class Lanes, int Vectors>
OPDOCK_INLINE void plain_strips(const PlainProduct& product, Index& column) {
  constexpr int kRows = 4;
  constexpr Index kWidth = Vectors * sizeof(Lanes) / sizeof(T);
  for (; column + kWidth <= product.columns; column += kWidth) {
    Index row = 0;
    for (; row + kRows <= product.rows; row += kRows) {
      plain_tile<T, Lanes, kRows, Vectors>(product, row, column);
    }
    for (; row < product.rows; ++row) plain_tile<T, Lanes, 1, Vectors>(product, row, column);
  }
}

template <class T>
OPDOCK_FLATTEN void plain_product(const PlainProduct& arguments) {
  typedef T Vector __attribute__((vector_size(kVectorBytes)));
  typedef T Shortest __attribute__((vector_size(16)));
  const PlainProduct product = arguments;
  Index column = 0;
  plain_strips<T, Vector, kRegisters / 8>(product, column);
  plain_strips<T, Vector, 1>(product, column);
  if constexpr (kVectorBytes > 16) plain_strips<T, Shortest, 1>(product, column);
  plain_strips<T, T, 1>(product, column);
}

}  // namespace opdock::OPDOCK_ISA
