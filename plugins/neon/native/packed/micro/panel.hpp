// What all products with packed weights share: reading a panel, and storing its sums.
#pragma once

#include "float/micro/epilogue.hpp"
#include "float/micro/math.hpp"
#include "packed/microkernels.hpp"
#include "simd/bytes.hpp"
#include "simd/halves.hpp"
#include "simd/prefetch.hpp"

namespace opdock::OPDOCK_ISA {

constexpr int kPackedVectors = kPanelChannels / kLanes;

/// The bytes of a panel that one step takes.
template <int Bits>
constexpr Index kStepBytes = kStepValues * kPanelChannels * Bits / 8;

struct BlockHeader {
  const std::uint8_t* data;
  const PanelLayout& layout;

  OPDOCK_INLINE Floats scales(Index vector) const { return terms_at(vector * kLanes); }
  OPDOCK_INLINE Floats zero_points(Index vector) const {
    if (layout.shares_zero_point) return splat(static_cast<float>(layout.zero_point));
    return terms_at(kPanelChannels + vector * kLanes);
  }
  OPDOCK_INLINE Floats terms_at(Index at) const {
    return layout.term_bytes == 2 ? load_halves(data + 2 * at) : load_as<Floats>(data + 4 * at);
  }
};

OPDOCK_INLINE Index header_bytes(const PanelLayout& layout) {
  return (layout.shares_zero_point ? 1 : 2) * kPanelChannels * layout.term_bytes;
}

/// Reads the start of a block, and moves `weights` on to its codes.
OPDOCK_INLINE BlockHeader take_header(const std::uint8_t*& weights, const PanelLayout& layout) {
  const BlockHeader header{weights, layout};
  prefetch_ahead<kCacheLine>(weights);
  weights += header_bytes(layout);
  return header;
}

OPDOCK_INLINE PackedPanel one_of(const PackedPanel& panels, Index index) {
  const Index skipped = index * kPanelChannels;
  return {panels.data + index * panels.layout->panel_bytes, panels.layout,
          panels.first_channel + skipped, lesser(panels.channels - skipped, kPanelChannels)};
}

/// Takes the first `rows` of a panel's `Rows` of sums through the epilogue, from `first_row` on.
template <int Rows>
OPDOCK_NOINLINE OPDOCK_FLATTEN void finish_rows(const float* sums, Index first_row, Index rows,
                                                const PackedPanel& panel,
                                                const FloatOutput& output) {
  if (panel.channels == kPanelChannels) {
    Tile<Rows, kPackedVectors> tile;
    tile.start(output.bias + panel.first_channel);
    tile.for_each([&](Floats& sum, int row, int vector) {
      sum += load(sums + row * kPanelChannels + vector * kLanes);
    });
    return tile.finish(output, first_row, rows, panel.first_channel, kPanelChannels);
  }
  for (Index at = 0; at < panel.channels; at += kLanes) {
    const Index channel = panel.first_channel + at, count = lesser(panel.channels - at, kLanes);
    const Floats bias = load(output.bias + channel);
    for (Index row = 0; row < rows; ++row) {
      Tile<1, 1> tile;
      tile.sums[0][0] = load(sums + row * kPanelChannels + at) + bias;
      tile.finish(output, first_row + row, 1, channel, count);
    }
  }
}

/// Calls `add(header, codes, distance, group, totals)` for each group of each panel. `totals` start
/// as zeros and have a value for each channel, which then goes through the epilogue as the one row.
/// `distance` is that at which to prefetch.
template <int Bits, class Add>
OPDOCK_INLINE void sweep_panels(const PanelSweep& sweep, const PanelLayout& layout,
                                const FloatOutput& output, Add add) {
  const Index groups = layout.block_values / layout.group_values;
  const Index group_bytes = layout.group_values * kPanelChannels * Bits / 8;
  const Index before_codes = Bits < 16 ? header_bytes(layout) : 0;
  const Lookahead ahead(sweep.panels.data, sweep.bytes, sweep.upcoming);
  const std::uint8_t* weights = sweep.panels.data;
  for (Index done = 0; done < sweep.panels.channels; done += kPanelChannels) {
    const Index channel = sweep.panels.first_channel + done;
    // The biases come from memory too, and waiting for them would stall the weights.
    __builtin_prefetch(output.bias + channel);
    Floats totals[kPackedVectors] = {};
    for (Index group = 0; group < layout.blocks * groups;) {
      const BlockHeader header{weights, layout};
      const Index distance = ahead.from(weights);
      if constexpr (Bits < 16) prefetch_ahead<kCacheLine>(weights, distance);
      weights += before_codes;
      const Index block_end = group + groups;
      do {
        add(header, weights, groups > 1 ? ahead.from(weights) : distance, group, totals);
        weights += group_bytes;
      } while (++group < block_end);
    }
    alignas(kCacheLine) float sums[kPanelChannels];
    OPDOCK_UNROLL
    for (int vector = 0; vector < kPackedVectors; ++vector) {
      store(sums + vector * kLanes, totals[vector]);
    }
    const Index channels = lesser(sweep.panels.channels - done, kPanelChannels);
    finish_rows<1>(sums, 0, 1, {nullptr, nullptr, channel, channels}, output);
  }
}

}  // namespace opdock::OPDOCK_ISA
