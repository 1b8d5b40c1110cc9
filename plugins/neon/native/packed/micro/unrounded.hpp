// Products of packed weights with floats as they are. The weights become floats in registers.
#pragma once

#include <type_traits>

#include "packed/micro/panel.hpp"

namespace opdock::OPDOCK_ISA {

/// One vector of channels at one position of a step, before the zero point and the scale.
template <int Bits, bool IsBfloat>
OPDOCK_INLINE Floats load_weights(const std::uint8_t* step, int position, Index vector) {
  if constexpr (IsBfloat) {
    const auto words = load_as<Unsigned>(step + position / 2 * kCacheLine + vector * kVectorBytes);
    return Floats(position % 2 == 0 ? words << 16 : words & 0xffff0000U);
  } else if constexpr (Bits == 16) {
    return load_halves(step + 2 * (position * kPanelChannels + vector * kLanes));
  } else if constexpr (Bits == 8) {
    const auto words = load_as<Unsigned>(step + position / 4 * kCacheLine + vector * kVectorBytes);
    return to_floats(Ints(words << (24 - position % 4 * 8)) >> 24);
  } else {
    return to_floats(Ints(load_as<Unsigned>(step + vector * kVectorBytes) >> 4 * position & 15));
  }
}

template <class Visit>
OPDOCK_INLINE void with_bits(const PanelLayout& layout, Visit visit) {
  if (layout.bits == 4) return visit(std::integral_constant<int, 4>{}, std::false_type{});
  if (layout.bits == 8) return visit(std::integral_constant<int, 8>{}, std::false_type{});
  if (layout.is_bfloat) return visit(std::integral_constant<int, 16>{}, std::true_type{});
  visit(std::integral_constant<int, 16>{}, std::false_type{});
}

template <int Bits, bool IsBfloat>
OPDOCK_NOINLINE OPDOCK_FLATTEN void unrounded_row(const float* row, const PanelSweep& sweep,
                                                  const FloatOutput& output) {
  // Enough sums that none waits for its last multiply-add.
  constexpr int kChains = 4 / kPackedVectors;
  constexpr bool kHasBlocks = Bits < 16;
  const auto add = [row](const BlockHeader& header, const std::uint8_t* weights, Index distance,
                         Index group, Floats* totals) {
    Floats sums[kPackedVectors][kChains] = {}, zero_points[kPackedVectors] = {};
    OPDOCK_UNROLL
    for (int vector = 0; vector < kPackedVectors; ++vector) {
      if constexpr (kHasBlocks) zero_points[vector] = header.zero_points(vector);
    }
    const float* input = row + group * header.layout.group_values;
    for (const float* end = input + header.layout.group_values; input != end;
         input += kStepValues) {
      prefetch_ahead<kStepBytes<Bits>>(weights, distance);
      OPDOCK_UNROLL
      for (int position = 0; position < kStepValues; ++position) {
        const Floats value = splat(input[position]);
        OPDOCK_UNROLL
        for (int vector = 0; vector < kPackedVectors; ++vector) {
          const Floats weight =
              load_weights<Bits, IsBfloat>(weights, position, vector) - zero_points[vector];
          add_product(sums[vector][position % kChains], weight, value);
        }
      }
      weights += kStepBytes<Bits>;
    }
    OPDOCK_UNROLL
    for (int vector = 0; vector < kPackedVectors; ++vector) {
      Floats sum = sums[vector][0];
      OPDOCK_UNROLL
      for (int chain = 1; chain < kChains; ++chain) sum += sums[vector][chain];
      if constexpr (kHasBlocks) sum *= header.scales(vector);
      totals[vector] += sum;
    }
  };
  sweep_panels<Bits>(sweep, PanelLayout(*sweep.panels.layout), output, add);
}

inline void multiply_row(const float* row, const PanelSweep& sweep, const FloatOutput& output) {
  with_bits(*sweep.panels.layout,
            [&](auto bits, auto is_bfloat) { unrounded_row<bits, is_bfloat>(row, sweep, output); });
}

template <int Bits, bool IsBfloat>
OPDOCK_INLINE void expand_vector(const PackedPanel& panel, Index vector, float* target,
                                 Index stride) {
  const PanelLayout layout = *panel.layout;
  const std::uint8_t* weights = panel.data;
  Floats scales = splat(1), zero_points = splat(0);
  for (Index block = 0; block < layout.blocks; ++block) {
    if constexpr (Bits < 16) {
      const BlockHeader header = take_header(weights, layout);
      scales = header.scales(vector);
      zero_points = header.zero_points(vector);
    }
    for (Index at = 0; at < layout.block_values; at += kStepValues, weights += kStepBytes<Bits>) {
      prefetch_ahead<kStepBytes<Bits>>(weights);
      OPDOCK_UNROLL
      for (int position = 0; position < kStepValues; ++position, target += stride) {
        store(target,
              (load_weights<Bits, IsBfloat>(weights, position, vector) - zero_points) * scales);
      }
    }
  }
}

OPDOCK_FLATTEN inline void expand(const PackedPanel& panel, Index first, Index count, float* target,
                                  Index stride) {
  with_bits(*panel.layout, [&](auto bits, auto is_bfloat) {
    for (Index at = 0; at < count; at += kLanes) {
      expand_vector<bits, is_bfloat>(panel, (first + at) / kLanes, target + at, stride);
    }
  });
}

}  // namespace opdock::OPDOCK_ISA
