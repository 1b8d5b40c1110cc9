// What all products with packed weights share: reading a panel, and storing its sums.
#pragma once

#include "float/micro/epilogue.hpp"
#include "packed/microkernels.hpp"
#include "simd/bytes.hpp"

namespace opdock::OPDOCK_ISA {

constexpr int kPackedVectors = kPanelChannels / kLanes;

/// The bytes of a panel that one step takes.
template <int Bits>
constexpr Index kStepBytes = kStepValues * kPanelChannels * Bits / 8;

/// A product with one row runs as fast as its weights arrive, and the processor's own prefetcher
/// does not look far enough ahead.
template <Index Size>
OPDOCK_INLINE void prefetch_ahead(const std::uint8_t* weights) {
  constexpr Index kAhead = 2048;
  OPDOCK_UNROLL
  for (Index at = 0; at < Size; at += kCacheLine) __builtin_prefetch(weights + kAhead + at);
}

struct BlockHeader {
  const float* scales;
  const float* zero_points;
};

/// Reads the start of a block, and moves `weights` on to its codes.
OPDOCK_INLINE BlockHeader take_header(const std::uint8_t*& weights, const PanelLayout& layout) {
  const auto take_line = [&] {
    prefetch_ahead<kCacheLine>(weights);
    weights += kCacheLine;
    return reinterpret_cast<const float*>(weights - kCacheLine);
  };
  const float* scales = take_line();
  return {scales, layout.shared_zero_points ? layout.shared_zero_points : take_line()};
}

/// Takes `rows` of a panel's sums, from `first_row` on, through the epilogue.
OPDOCK_NOINLINE OPDOCK_FLATTEN inline void finish_rows(const float* sums, Index first_row,
                                                       Index rows, const PackedPanel& panel,
                                                       const FloatOutput& output) {
  for (Index at = 0; at < panel.channels; at += kLanes) {
    const Index channel = panel.first_channel + at, count = lesser(panel.channels - at, kLanes);
    const Floats bias = load(output.bias + channel);
    for (Index row = 0; row < rows; ++row) {
      Tile<1, 1> tile{{{load(sums + row * kPanelChannels + at) + bias}}};
      tile.finish(output, first_row + row, 1, channel, count);
    }
  }
}

}  // namespace opdock::OPDOCK_ISA
