// What all products with packed weights share: reading a panel, and storing its sums.
#pragma once

#include "float/micro/epilogue.hpp"
#include "float/micro/math.hpp"
#include "packed/microkernels.hpp"
#include "simd/bytes.hpp"

namespace opdock::OPDOCK_ISA {

constexpr int kPackedVectors = kPanelChannels / kLanes;

/// The bytes of a panel that one step takes.
template <int Bits>
constexpr Index kStepBytes = kStepValues * kPanelChannels * Bits / 8;

/// The processor's own prefetcher does not look far enough ahead.
template <Index Size>
OPDOCK_INLINE void prefetch_ahead(const std::uint8_t* weights) {
  constexpr Index kAhead = 2048;
  OPDOCK_UNROLL
  for (Index at = 0; at < Size; at += kCacheLine) __builtin_prefetch(weights + kAhead + at);
}

/// A vector of float16 values as floats.
OPDOCK_INLINE Floats load_halves(const std::uint8_t* source) {
#if defined(OPDOCK_SIMD_AVX512) && !defined(OPDOCK_EMULATE_AVX512)
  return _mm512_cvtph_ps(load_as<__m256i>(source));
#elif defined(OPDOCK_SIMD_AVX2)
  return _mm256_cvtph_ps(load_as<__m128i>(source));
#elif defined(OPDOCK_SIMD_NEON)
  return vcvt_f32_f16(load_as<float16x4_t>(source));
#else
  using Halves = std::uint16_t __attribute__((vector_size(kVectorBytes / 2)));
  const auto bits = __builtin_convertvector(load_as<Halves>(source), Ints), size = bits & 0x7fff;
  const Ints wide = (size << 13) + (size >= 0x7c00 ? Ints{} + 0x70000000 : Ints{} + 0x38000000);
  const Floats magnitude = size < 0x400 ? to_floats(size) * 0x1p-24f : Floats(wide);
  return with_sign(magnitude, Floats(Unsigned(bits) << 16));
#endif
}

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

/// Takes `rows` of a panel's sums, from `first_row` on, through the epilogue.
OPDOCK_NOINLINE OPDOCK_FLATTEN inline void finish_rows(const float* sums, Index first_row,
                                                       Index rows, const PackedPanel& panel,
                                                       const FloatOutput& output) {
  if (panel.channels == kPanelChannels) {
    for (Index row = 0; row < rows; ++row, sums += kPanelChannels) {
      Tile<1, kPackedVectors> tile;
      tile.start(output.bias + panel.first_channel);
      tile.for_each([&](Floats& sum, int, int vector) { sum += load(sums + vector * kLanes); });
      tile.finish(output, first_row + row, 1, panel.first_channel, kPanelChannels);
    }
    return;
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

/// Calls `add(header, codes, group, totals)` for each group of each panel. `totals` start as zeros
/// and have a value for each channel, which then goes through the epilogue as the one row.
template <int Bits, class Add>
OPDOCK_INLINE void multiply_streams(const PanelStreams& streams, const FloatOutput& output,
                                    Add add) {
  alignas(kCacheLine) float totals[PanelStreams::kMost][kPanelChannels] = {};
  const PanelLayout layout = *streams.panels[0].layout;
  const Index groups = layout.block_values / layout.group_values;
  const Index group_bytes = layout.group_values * kPanelChannels * Bits / 8;
  const Index before_codes = Bits < 16 ? header_bytes(layout) : 0;
  // The biases come from memory too, and waiting for them would stall the weights' streams.
  for (Index at = 0; at < streams.count; ++at) {
    __builtin_prefetch(output.bias + streams.panels[at].first_channel);
  }
  for (Index block = 0, start = 0; block < layout.blocks; ++block) {
    for (Index group = 0; group < groups; ++group) {
      for (Index at = 0; at < streams.count; ++at) {
        const std::uint8_t* header = streams.panels[at].data + start;
        prefetch_ahead<kCacheLine>(header);
        add(BlockHeader{header, layout}, header + before_codes + group * group_bytes,
            block * groups + group, totals[at]);
      }
    }
    start += before_codes + groups * group_bytes;
  }
  for (Index at = 0; at < streams.count; ++at) {
    finish_rows(totals[at], 0, 1, streams.panels[at], output);
  }
}

}  // namespace opdock::OPDOCK_ISA
