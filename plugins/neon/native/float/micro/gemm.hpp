// The matrix product under every dense convolution: pixels times one panel of weights.
#pragma once

#include "float/micro/gemm_tile.hpp"

namespace opdock::OPDOCK_ISA {

#if defined(OPDOCK_ISA_NEON_FP16)
/// A sum in half precision loses a digit over a thousand products, and soon after stops growing.
/// So a deep one is taken in parts, which are added up in float32.
template <int Pixels, int Vectors>
OPDOCK_INLINE void add_products(GemmTile<Pixels, Vectors, false>& tile, const GemmDepth& depth,
                                const Real* weights, Prefetcher& prefetcher) {
  constexpr Index kOffsets = kMostHalfProducts / kStrideDepth;
  if (depth.end - depth.offsets <= kOffsets) {
    tile.accumulate(depth, weights, prefetcher);
    return;
  }
  WideFloats totals[Pixels * Vectors];
  const auto with_totals = [&](auto visit) {
    WideFloats* total = stepped(totals, 0);  // hidden, or they would compete for the registers
    tile.for_each([&](Floats& sum, int, int) { visit(sum, *total++); });
  };
  for (const Index* first = depth.offsets;; first += kOffsets) {
    const Index count = lesser(depth.end - first, kOffsets);
    const GemmDepth part{first, first + clamped(depth.singles - first, 0, count), first + count};
    weights = tile.accumulate(part, weights, prefetcher);
    if (part.end == depth.end) break;
    if (first == depth.offsets) {
      with_totals([](Floats sum, WideFloats& total) { total = widened(sum); });
    } else {
      with_totals([](Floats sum, WideFloats& total) { total = total + widened(sum); });
    }
    tile.for_each([](Floats& sum, int, int) { sum = splat(0); });
  }
  with_totals([](Floats& sum, WideFloats total) { sum = narrowed(total + widened(sum)); });
}
#else
template <int Pixels, int Vectors>
OPDOCK_INLINE void add_products(GemmTile<Pixels, Vectors, false>& tile, const GemmDepth& depth,
                                const Real* weights, Prefetcher& prefetcher) {
  tile.accumulate(depth, weights, prefetcher);
}
#endif

/// The sums of a paired tile, with one lane each and their bias.
template <int Pixels, int Halves>
OPDOCK_INLINE auto unpaired(const Tile<Pixels, Halves>& paired, const Real* bias) {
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
    add_products(tile, input.depth, panel.weights, prefetcher);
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
  constexpr Index kStrideBytes = bytes_of<Real>(GemmTile<1, Vectors, Paired>::kStrideSize);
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
