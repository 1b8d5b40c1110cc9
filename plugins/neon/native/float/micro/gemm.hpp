// The matrix product under every dense convolution: pixels times one panel of weights.
#pragma once

#include "float/micro/epilogue.hpp"

namespace opdock::OPDOCK_ISA {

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

/// Four lanes leave too few empty to be worth pairing.
constexpr bool kHasPairs = kLanes > 4;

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
      divide_up(bytes_of<float>(kStrideSize), (Pixels <= kLowTile ? 1 : 2) * kCacheLine);
  const float* pixels[Pixels];

  OPDOCK_INLINE void accumulate(const GemmDepth& depth, const float* weights,
                                Prefetcher& prefetcher) {
    const Index* offset = depth.offsets;
    for (; offset != depth.singles; offset = stepped(offset, 1)) {
      if constexpr (Vectors > 1 || Pixels <= kLowTile) prefetcher.advance<kFetchedLines>();
      stride(*offset, weights);
      weights = stepped(weights, kStrideSize);
    }
    for (; offset != depth.end; ++offset, weights += kWidth) single(*offset, weights);
  }

 private:
  /// Adds one row of weights times what `spread` makes of each pixel's values at `offset`.
  template <class Spread>
  OPDOCK_INLINE void step(Index offset, const float* weights, Spread spread) {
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

  OPDOCK_INLINE void single(Index offset, const float* weights) {
    // Zero, and not the value, meets the zeros among paired weights: it may be infinite.
    step(offset, weights,
         [](const float* value) { return Paired ? splat_even(*value) : splat(*value); });
  }

#if defined(OPDOCK_SIMD_NEON)
  // A broadcast would take a slot from the multiply-adds; multiplying by a lane is free.
  OPDOCK_INLINE void stride(Index offset, const float* weights) {
    Floats values[Pixels];
    OPDOCK_UNROLL
    for (int pixel = 0; pixel < Pixels; ++pixel) values[pixel] = load(pixels[pixel] + offset);
    step_by_lane<0>(values, weights);
    step_by_lane<1>(values, weights);
    step_by_lane<2>(values, weights);
    step_by_lane<3>(values, weights);
  }

  template <int Lane>
  OPDOCK_INLINE void step_by_lane(const Floats (&values)[Pixels], const float* weights) {
    OPDOCK_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      const Floats row = load(weights + Lane * kWidth + vector * kLanes);
      OPDOCK_UNROLL
      for (int pixel = 0; pixel < Pixels; ++pixel) {
        Floats& sum = this->sums[pixel][vector];
        sum = vfmaq_laneq_f32(sum, row, values[pixel], Lane);
      }
    }
  }
#else
  OPDOCK_INLINE void stride(Index offset, const float* weights) {
    if constexpr (Paired) {
      step(offset, weights, [](const float* values) { return splat_pair(values); });
    } else {
      single(offset, weights);
      step(offset, weights + kWidth, [](const float* values) { return splat(values[1]); });
    }
  }
#endif
};

/// The sums of a paired tile, with one lane each and their bias.
template <int Pixels, int Halves>
OPDOCK_INLINE auto unpaired(const Tile<Pixels, Halves>& paired, const float* bias) {
  Tile<Pixels, (Halves + 1) / 2> tile;
  tile.for_each([&](Floats& sum, int pixel, int vector) {
    const auto& halves = paired.sums[pixel];
    sum = add_pairs(halves[2 * vector], halves[lesser(2 * vector + 1, Halves - 1)]) +
          load(bias + vector * kLanes);
  });
  return tile;
}

template <int Pixels, int Vectors, bool Paired>
OPDOCK_INLINE void gemm_tile(const GemmInput& input, Index first, const GemmPanel& panel,
                             Prefetcher& prefetcher, const FloatOutput& output) {
  GemmTile<Pixels, Vectors, Paired> tile;
  OPDOCK_UNROLL
  for (int pixel = 0; pixel < Pixels; ++pixel) {
    tile.pixels[pixel] = stepped(input.data, input.pixels[first + pixel]);
  }
  if constexpr (Paired) {
    tile.for_each([](Floats& sum, int, int) { sum = splat(0); });
    tile.accumulate(input.depth, panel.weights, prefetcher);
    unpaired(tile, output.bias + panel.first_channel)
        .finish(output, first, Pixels, afresh(panel).first_channel, afresh(panel).channels);
  } else {
    tile.start(output.bias + panel.first_channel);
    tile.accumulate(input.depth, panel.weights, prefetcher);
    tile.finish(output, first, Pixels, afresh(panel).first_channel, afresh(panel).channels);
  }
}

/// Covers the pixels from `first` on with as few tiles as it can, of `Pixels` or fewer each.
template <int Pixels, int Vectors, bool Paired>
OPDOCK_NOINLINE OPDOCK_FLATTEN void gemm_tiles(const GemmInput& input, Index first,
                                               const GemmPanel& panel, Prefetcher prefetcher,
                                               const FloatOutput& output) {
  const Index end = first + in_tiles_of(Pixels, input.count - first);
  for (; first < end; first += Pixels) {
    gemm_tile<Pixels, Vectors, Paired>(afresh(input), first, afresh(panel), prefetcher,
                                       afresh(output));
  }
  if constexpr (Pixels > 1) {
    if (first == input.count) return;
    gemm_tiles<Pixels - 1, Vectors, Paired>(input, first, panel, prefetcher, output);
  }
}

template <int Vectors, bool Paired>
void gemm_panel(const GemmInput& input, const GemmPanel& panel, const FloatOutput& output) {
  if constexpr (Vectors > 1) {
    if (panel.channels <= (Vectors - 1) * (Paired ? kLanes / 2 : kLanes)) {
      return gemm_panel<Vectors - 1, Paired>(input, panel, output);
    }
  }
  constexpr int kPixels = kTilePixels[Vectors];
  constexpr Index kStrideBytes = bytes_of<float>(GemmTile<1, Vectors, Paired>::kStrideSize);
  constexpr Index kBytesAhead = 4096;
  // A single tile that is not low leaves most of the fetching to the processor.
  const Index tiles = divide_up(input.count, kPixels);
  Prefetcher prefetcher{reinterpret_cast<const char*>(panel.upcoming),
                        tiles > 1 ? divide_up(kStrideBytes, tiles) : kCacheLine};
  if (input.count <= kLowTile) {
    prefetcher = {reinterpret_cast<const char*>(panel.weights) + kBytesAhead, kStrideBytes};
  }
  gemm_tiles<kPixels, Vectors, Paired>(input, 0, panel, prefetcher, output);
}

inline void gemm(const GemmInput& input, const GemmPanel& panel, const FloatOutput& output) {
  if constexpr (kHasPairs) {
    if (panel.paired) return gemm_panel<kWidestPairedVectors, true>(input, panel, output);
  }
  gemm_panel<kWidestPanelVectors, false>(input, panel, output);
}

}  // namespace opdock::OPDOCK_ISA
