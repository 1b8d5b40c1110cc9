// Products of codes with floats that are rounded to 8 bits, a group at a time.
#pragma once

#include <utility>

#include "float/micro/reduce.hpp"
#include "packed/micro/code_sums.hpp"

namespace opdock::OPDOCK_ISA {

/// The size of most groups, for which loops are unrolled.
constexpr Index kUsualGroup = 32;

/// The greatest of some magnitudes. As integers they keep their order, and NaN is above them all.
struct GreatestMagnitude {
  static OPDOCK_INLINE Floats combine(Floats a, Floats b) {
    const Ints first = Ints(a), second = Ints(b);
    return Floats(first > second ? first : second);
  }
};

/// The low nibbles of a word are its even codes, so those values come first in each step.
template <int... Lane>
OPDOCK_INLINE Bytes evens_first(Bytes v, std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(v, v, (Lane / 8 * 8 + Lane % 4 * 2 + Lane % 8 / 4)...);
}

/// Rounds `count` values, of which those from `present` on are padding, for a tile of `rows`.
OPDOCK_INLINE GroupTerms round_group(const float* input, Index present, Index count,
                                     const PanelLayout& layout, Index rows, std::int8_t* target) {
  constexpr std::make_integer_sequence<int, kLanes> kAllLanes;
  const auto vector_at = [&](Index at) {
    return at < present ? load_up_to(input + at, present - at) : splat(0);
  };
  // The floor keeps the reciprocal finite.
  Floats peak = splat(0x1p-110f);
  for (Index at = 0; at < count; at += kLanes) {
    peak = GreatestMagnitude::combine(peak, abs(vector_at(at)));
  }
  peak = fold_lanes<GreatestMagnitude>(peak, kAllLanes);

  const Floats factor = INT8_MAX / peak;
  Floats sum{};
  for (Index first = 0; first < count; first += kVectorBytes) {
    Quad steps;
    OPDOCK_UNROLL
    for (int part = 0; part < 4; ++part) {
      const Ints rounded = scaled(vector_at(first + part * kLanes), factor, splat(0));
      sum += to_floats(rounded);
      steps.parts[part] = wrapping_add(rounded, Ints{} + 128);
    }
    Bytes bytes = after_narrow(narrow(steps)) ^ 128;
    if (layout.bits == 4)
      bytes = evens_first(bytes, std::make_integer_sequence<int, kVectorBytes>{});
    for (Index at = 0; at < lesser(kVectorBytes, count - first); at += kStepValues) {
      __builtin_memcpy(target + (first + at) * rows, reinterpret_cast<const char*>(&bytes) + at,
                       kStepValues);
    }
  }
  const float total = fold_lanes<Sum>(sum, kAllLanes)[0];
  const int offset = layout.zero_point + (layout.bits == 8 ? CodeSums<8, 1>::kCodeOffset : 0);
  const auto whole =
      static_cast<std::int32_t>(clamped(static_cast<Index>(total), -INT16_MAX, INT16_MAX));
  return {peak[0] * (1.0f / INT8_MAX), total, -offset * whole};
}

OPDOCK_FLATTEN inline void round_rows(const float* input, Index depth, const PanelLayout& layout,
                                      const RoundedTile& tile) {
  const Index group = layout.group_values, padded = layout.blocks * layout.block_values;
  const Index rows = tile.rows;
  for (Index row = 0; row < rows; ++row, input += depth) {
    GroupTerms* terms = tile.terms + row;
    for (Index first = 0; first < padded; first += group, terms += rows) {
      std::int8_t* target = tile.values + first * rows + row * kStepValues;
      const Index present = clamped(depth - first, 0, group);
      *terms =
          present == kUsualGroup && group == kUsualGroup
              ? round_group(input + first, kUsualGroup, kUsualGroup, layout, rows, target)
              : round_group(input + lesser(first, depth), present, group, layout, rows, target);
    }
  }
}

/// A group's integer sums, less what the zero points have added to them.
OPDOCK_INLINE Floats centred(Ints sums, const GroupTerms& terms, bool shares_zero_point,
                             Floats zero_points) {
  const Floats sum = to_floats(sums + terms.correction);
  return shares_zero_point ? sum : multiply_add(-zero_points, splat(terms.sum), sum);
}

/// Adds the products of `Rows` rows with a panel to `totals`. Where the registers are too few for
/// those beside the integer sums, they stay in memory: they are touched only once a group.
template <int Bits, int Rows>
OPDOCK_NOINLINE OPDOCK_FLATTEN void rounded_tile(const RoundedTile& tile, const PackedPanel& panel,
                                                 float* totals) {
  constexpr bool kHoldsTotals = 4 * Rows * kPackedVectors <= kRegisters;
  // With few sums, so short a loop would cost half as much as its steps. With 16 registers, it
  // would keep some sums of a full tile on the stack.
  constexpr bool kUnrolls = kHoldsTotals || (kRegisters == 16 && Rows == kTileRows);
  const PanelLayout layout = *panel.layout;
  const std::int8_t* values = tile.values;
  const GroupTerms* terms = tile.terms;
  const std::uint8_t* weights = panel.data;
  Tile<Rows, kPackedVectors> held{};
  for (Index block = 0; block < layout.blocks; ++block) {
    const BlockHeader header = take_header(weights, layout);
    const std::int8_t* block_end = values + Rows * layout.block_values;
    do {
      CodeSums<Bits, Rows> sums;
      const auto add_step = [&] {
        prefetch_ahead<kStepBytes<Bits>>(weights);
        sums.add_step(weights, values);
        weights += kStepBytes<Bits>;
        values += Rows * kStepValues;
      };
      if (kUnrolls && layout.group_values == kUsualGroup) {
        OPDOCK_UNROLL
        for (Index at = 0; at < kUsualGroup; at += kStepValues) add_step();
      } else {
        const std::int8_t* group_end = values + Rows * layout.group_values;
        do {
          add_step();
          values = stepped(values, 0);
        } while (values != group_end);
      }

      float* target = stepped(totals, 0);
      const auto add_group = [&](auto shares_zero_point) {
        OPDOCK_UNROLL
        for (int vector = 0; vector < kPackedVectors; ++vector) {
          const Floats scales = header.scales(vector), zero_points = header.zero_points(vector);
          OPDOCK_UNROLL
          for (int row = 0; row < Rows; ++row) {
            const GroupTerms& own = terms[row];
            const Floats sum = centred(sums.sum(row, vector), own, shares_zero_point, zero_points);
            float* total = target + row * kPanelChannels + vector * kLanes;
            if constexpr (kHoldsTotals) {
              add_product(held.sums[row][vector], sum, scales * own.scale);
            } else {
              store(total, multiply_add(sum, scales * own.scale, load(total)));
            }
          }
        }
      };
      layout.shares_zero_point ? add_group(std::true_type{}) : add_group(std::false_type{});
      terms += Rows;
    } while (values != block_end);
  }
  if constexpr (kHoldsTotals) {
    held.for_each([&](Floats& total, int row, int vector) {
      store(totals + row * kPanelChannels + vector * kLanes, total);
    });
  }
}

template <int Rows>
OPDOCK_INLINE void multiply_tile(const RoundedTile& tile, Index first_row, const PackedPanel& panel,
                                 const FloatOutput& output) {
  if constexpr (Rows > 1) {
    if (tile.rows < Rows) return multiply_tile<Rows - 1>(tile, first_row, panel, output);
  }
  alignas(kCacheLine) float totals[Rows * kPanelChannels];
  OPDOCK_UNROLL
  for (Index at = 0; at < Rows * kPanelChannels; at += kLanes) store(totals + at, splat(0));
  (panel.layout->bits == 4 ? rounded_tile<4, Rows> : rounded_tile<8, Rows>)(tile, panel, totals);
  finish_rows(totals, first_row, Rows, panel, output);
}

inline void multiply_rounded(const RoundedTile& tile, Index first_row, const PackedPanel& panel,
                             const FloatOutput& output) {
  multiply_tile<kTileRows>(tile, first_row, panel, output);
}

template <int Bits>
OPDOCK_INLINE void rounded_row(const RoundedTile tile, const PanelSweep& sweep,
                               const PanelLayout& layout, const FloatOutput& output) {
  const auto add = [&](const BlockHeader& header, const std::uint8_t* codes, Index distance,
                       Index group, Floats* totals) {
    const std::int8_t* values = tile.values + group * layout.group_values;
    CodeSums<Bits, 1> sums;
    const auto add_step = [&](Index step) {
      prefetch_ahead<kStepBytes<Bits>>(codes + step * kStepBytes<Bits>, distance);
      sums.add_step(codes + step * kStepBytes<Bits>, values + step * kStepValues);
    };
    if (layout.group_values == kUsualGroup) {
      OPDOCK_UNROLL
      for (Index step = 0; step < kUsualGroup / kStepValues; ++step) add_step(step);
    } else {
      for (Index step = 0; step < layout.group_values / kStepValues; ++step) add_step(step);
    }
    const GroupTerms& terms = tile.terms[group];
    OPDOCK_UNROLL
    for (int vector = 0; vector < kPackedVectors; ++vector) {
      const Floats sum =
          centred(sums.sum(0, vector), terms, layout.shares_zero_point, header.zero_points(vector));
      totals[vector] = multiply_add(sum, header.scales(vector) * terms.scale, totals[vector]);
    }
  };
  sweep_panels<Bits>(sweep, layout, output, add);
}

OPDOCK_FLATTEN inline void multiply_rounded_row(const RoundedTile& tile, const PanelSweep& sweep,
                                                const FloatOutput& output) {
  const PanelLayout layout = *sweep.panels.layout;
  if (layout.bits == 8) return rounded_row<8>(tile, sweep, layout, output);
  // Most 4-bit models have this layout. Constants take a third of the instructions out of its loop.
  if (layout.block_values == kUsualGroup && layout.term_bytes == 2 && layout.shares_zero_point) {
    return rounded_row<4>(tile, sweep, {4, layout.blocks, kUsualGroup, kUsualGroup, 2, true},
                          output);
  }
  rounded_row<4>(tile, sweep, layout, output);
}

}  // namespace opdock::OPDOCK_ISA
