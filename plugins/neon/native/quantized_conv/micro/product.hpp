// The product under every integer convolution, dense or depthwise: pixels times panels of weights.
#pragma once

#include "quantized_conv/micro/tile.hpp"

// Each has `add_dense` and `add_depthwise`, which add all steps of a tile's windows to its sums.
#if defined(OPDOCK_SIMD_NEON)
#include "quantized_conv/micro/accumulate_neon.hpp"
#else
#include "quantized_conv/micro/accumulate.hpp"
#endif

namespace opdock::OPDOCK_ISA {

// kIntegerTilePixels[v] is the height of the tile that is v vectors wide. Its sums leave just
// enough registers for the operands.
#if defined(OPDOCK_SIMD_AVX512) || defined(OPDOCK_ISA_NEON_I8MM)
constexpr int kIntegerTilePixels[] = {0, 8, 8, 8, 6};
constexpr int kIntegerPanelVectors = 4;
#elif defined(OPDOCK_ISA_NEON_BYTES)
constexpr int kIntegerTilePixels[] = {0, 6, 6, 6, 4};
constexpr int kIntegerPanelVectors = 4;
#elif defined(OPDOCK_SIMD_NEON)
constexpr int kIntegerTilePixels[] = {0, 8, 8, 6, 5};
constexpr int kIntegerPanelVectors = 4;
#else
constexpr int kIntegerTilePixels[] = {0, 8, 6, 3};
constexpr int kIntegerPanelVectors = 2;
#endif
constexpr int kWidestIntegerPanel = sizeof kIntegerTilePixels / sizeof(int) - 1;

/// Covers the pixels with as few tiles as it can, each of `Pixels` or one fewer. The alternative, a
/// last tile of one or two pixels, has too few sums to hide the latency of its own additions.
template <bool Depthwise, int Pixels, int Vectors>
OPDOCK_NOINLINE OPDOCK_FLATTEN void product_tiles(PanelWork& work) {
  const Index left_to_smaller = (round_up(work.pixels, Pixels) - work.pixels) * (Pixels - 1);
  const SumBounds bounds = work.output.bounds;
  for (; work.pixels > left_to_smaller; work.pixels -= Pixels) {
    IntegerTile<Pixels, Vectors> tile;
    tile.start(work.output.starts);
    if (!Depthwise && sizeof(Value) == 1 && work.pixel_terms) {
      tile.add_to_pixels(work.pixel_terms);
      work.pixel_terms += Pixels;
    }
    Index pixels[Pixels];
    OPDOCK_UNROLL
    for (int pixel = 0; pixel < Pixels; ++pixel) pixels[pixel] = work.offsets[pixel];
    work.offsets += Pixels;

    Depthwise ? add_depthwise(tile, pixels, work) : add_dense(tile, pixels, work);
    if (Depthwise || OPDOCK_LIKELY(work.output.type == ProductOutput::Type::bytes)) {
      tile.store_bytes(work, bounds);
    } else if (sizeof(Value) == 2 && work.output.type == ProductOutput::Type::sums) {
      tile.store_sums(work);
    } else {
      tile.store_floats(work);
    }
    work.target += Pixels * work.output.pixel_stride;
  }
  if constexpr (Pixels > 1) {
    if (work.pixels > 0) product_tiles<Depthwise, Pixels - 1, Vectors>(work);
  }
}

template <bool Depthwise, int Vectors = kWidestIntegerPanel>
OPDOCK_INLINE void product_panel(PanelWork& work, Index upcoming_bytes) {
  if constexpr (Vectors > 1) {
    if (work.channels <= (Vectors - 1) * kLanes) {
      return product_panel<Depthwise, Vectors - 1>(work, upcoming_bytes);
    }
  }
  // One row is little more work than the way down to its tile.
  if (!Depthwise && work.pixels == 1) return product_tiles<false, 1, Vectors>(work);
#if defined(OPDOCK_SIMD_NEON)
  // A depthwise tile also holds a word for each pixel, and a row of weights.
  constexpr int kRoom = Depthwise ? (kRegisters - 1) / (Vectors + 1) : kRegisters;
  constexpr int kPixels = lesser(kIntegerTilePixels[Vectors], kRoom);
#else
  constexpr int kPixels = kIntegerTilePixels[Vectors];
#endif
  if (upcoming_bytes > 0 && work.pixels > kPixels) {
    const Index steps = divide_up(work.pixels, kPixels) * (work.steps_end - work.steps);
    work.upcoming_share = lesser(divide_up(upcoming_bytes, steps), kCacheLine);
  }
  product_tiles<Depthwise, kPixels, Vectors>(work);
}

template <bool Depthwise>
void product(const ProductInput& input, ProductPanels panels, const ProductOutput& output) {
  PanelWork work(output);
  work.steps = input.steps;
  work.steps_end = input.steps + input.step_count;
  const Index result_bytes = output.type == ProductOutput::Type::bytes ? 1 : sizeof(float);
  for (const ProductPanel* panel = panels.begin; panel < panels.end; ++panel) {
    const Index first = panel->first_channel;
    work.data = input.data + panel->input_offset;
    work.weights = panel->weights;
#if defined(OPDOCK_ISA_AVX2_BYTES)
    work.repeated = panel->repeated;
#endif
    work.pixels = input.pixels;
    work.offsets = input.offsets;
    work.pixel_terms = input.pixel_terms;
    work.target = output.data + first * result_bytes;
    work.output.starts = output.starts + first;
    if (output.multipliers) work.output.multipliers = output.multipliers + first;
    if (output.biases) work.output.biases = output.biases + first;
    work.channels = panel->channels;

    const ProductPanel* next = panel + 1 < panels.end ? panel + 1 : panels.following;
    const bool prefetch = panels.prefetch && next != nullptr;
    work.upcoming = reinterpret_cast<std::uintptr_t>((prefetch ? next : panel)->weights);
    work.upcoming_share = 0;
    product_panel<Depthwise>(work, prefetch ? next->bytes : 0);
  }
}

}  // namespace opdock::OPDOCK_ISA
