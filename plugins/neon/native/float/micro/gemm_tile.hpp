// The inner loop of the matrix product: a tile of pixels by channels, in registers.
#pragma once

#include <utility>

#include "float/micro/epilogue.hpp"

namespace opdock::OPDOCK_ISA {

using GemmInput = BasicGemmInput<Real>;
using GemmPanel = BasicGemmPanel<Real>;

// kTilePixels[v] is the height of the tile that is v vectors wide. Its sums leave just enough
// registers for the operands, and are more than eight, to hide the latency of a multiply-add.
#if defined(OPDOCK_SIMD_AVX512)
constexpr int kTilePixels[] = {0, 10, 8, 8, 6};
constexpr int kPanelVectors = 4;
#elif defined(OPDOCK_SIMD_NEON)
constexpr int kTilePixels[] = {0, 10, 8, 6, 5};
constexpr int kPanelVectors = 4;
#else
constexpr int kTilePixels[] = {0, 10, 6, 4};
constexpr int kPanelVectors = 2;
#endif
constexpr int kWidestPanelVectors = sizeof kTilePixels / sizeof(int) - 1;

/// The values of each pixel that one turn of the inner loop takes.
#if defined(OPDOCK_SIMD_NEON)
constexpr Index kStrideDepth = kLanes;
#else
constexpr Index kStrideDepth = 2;
#endif

/// Vectors of 16 bytes leave too few lanes empty to be worth pairing.
constexpr bool kHasPairs = sizeof(Floats) > 16;

/// So few pixels are a whole product, which runs as fast as its own weights arrive.
constexpr int kLowTile = 3;

/// Fetches the upcoming weights a little in each turn, so that no load ever waits for them.
struct Prefetcher {
  const char* next;
  Index step;

  template <int Lines>
  OPDOCK_INLINE void advance() {
    OPDOCK_UNROLL
    for (int line = 0; line < Lines; ++line) __builtin_prefetch(next + line * kCacheLine, 0, 2);
    next = stepped(next, step);
  }
};

/// The sums of a tile while they are being added up. If `Paired`, each has two lanes.
template <int Pixels, int Vectors, bool Paired>
struct GemmTile : Tile<Pixels, Vectors> {
  static constexpr Index kWidth = Vectors * kLanes;
  static constexpr Index kStrideSize = Paired ? kWidth : kStrideDepth * kWidth;
  /// Two tiles can fetch a whole panel between them, and so can one of the lowest alone.
  static constexpr int kFetchedLines =
      divide_up(bytes_of<Real>(kStrideSize), (Pixels <= kLowTile ? 1 : 2) * kCacheLine);
  const Real* pixels[Pixels];

  /// Returns the weights that follow.
  OPDOCK_INLINE const Real* accumulate(const GemmDepth& depth, const Real* weights,
                                       Prefetcher& prefetcher) {
    const Index* offset = depth.offsets;
    for (; offset != depth.singles; offset = stepped(offset, 1)) {
      if constexpr (Vectors > 1 || Pixels <= kLowTile) prefetcher.advance<kFetchedLines>();
      stride(*offset, weights);
      weights = stepped(weights, kStrideSize);
    }
    for (; offset != depth.end; ++offset, weights += kWidth) single(*offset, weights);
    return weights;
  }

 private:
  /// Adds one row of weights times what `spread` makes of each pixel's values at `offset`.
  template <class Spread>
  OPDOCK_INLINE void step(Index offset, const Real* weights, Spread spread) {
    Floats row[Vectors];
    OPDOCK_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) row[vector] = load(weights + vector * kLanes);
    OPDOCK_UNROLL
    for (int pixel = 0; pixel < Pixels; ++pixel) {
      const Floats value = spread(pixels[pixel] + offset);
      OPDOCK_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        Floats& sum = this->sums[pixel][vector];
        // A value with one use is best read by the multiply-add itself.
        if constexpr (Vectors == 1) {
          sum = multiply_add(value, row[vector], sum);
        } else {
          add_product(sum, value, row[vector]);
        }
      }
    }
  }

  OPDOCK_INLINE void single(Index offset, const Real* weights) {
    // Zero, and not the value, meets the zeros among paired weights: it may be infinite.
    step(offset, weights, [](const auto* value) {
      if constexpr (Paired) return splat_even(*value);
      return splat(*value);
    });
  }

#if defined(OPDOCK_SIMD_NEON)
  // A broadcast would take a slot from the multiply-adds; multiplying by a lane is free.
  OPDOCK_INLINE void stride(Index offset, const Real* weights) {
    Floats values[Pixels];
    OPDOCK_UNROLL
    for (int pixel = 0; pixel < Pixels; ++pixel) values[pixel] = load(pixels[pixel] + offset);
    step_by_lanes(values, weights, std::make_integer_sequence<int, kLanes>{});
  }

  template <int... Lane>
  OPDOCK_INLINE void step_by_lanes(const Floats (&values)[Pixels], const Real* weights,
                                   std::integer_sequence<int, Lane...>) {
    (step_by_lane<Lane>(values, weights), ...);
  }

  template <int Lane>
  OPDOCK_INLINE void step_by_lane(const Floats (&values)[Pixels], const Real* weights) {
    OPDOCK_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      const Floats row = load(weights + Lane * kWidth + vector * kLanes);
      OPDOCK_UNROLL
      for (int pixel = 0; pixel < Pixels; ++pixel) {
        Floats& sum = this->sums[pixel][vector];
        sum = multiply_add_lane<Lane>(row, values[pixel], sum);
      }
    }
  }
#else
  OPDOCK_INLINE void stride(Index offset, const Real* weights) {
    if constexpr (Paired) {
      step(offset, weights, [](const Real* values) { return splat_pair(values); });
    } else {
      single(offset, weights);
      step(offset, weights + kWidth, [](const Real* values) { return splat(values[1]); });
    }
  }
#endif
};

}  // namespace opdock::OPDOCK_ISA
