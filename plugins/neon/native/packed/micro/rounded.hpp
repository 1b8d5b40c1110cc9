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
  static OPDOCK_INLINE Floats combine(Floats a, Floats b) { return Ints(a) > Ints(b) ? a : b; }
};

/// The low nibbles of a word are its even codes, so those values come first in each step.
template <int... Lane>
OPDOCK_INLINE Bytes evens_first(Bytes v, std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(v, v, (Lane / 8 * 8 + Lane % 4 * 2 + Lane % 8 / 4)...);
}

/// Rounds `count` values, of which those from `present` on are padding.
OPDOCK_INLINE GroupTerms round_group(const float* input, Index present, Index count,
                                     bool for_nibbles, std::int8_t* target) {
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
    if (for_nibbles) bytes = evens_first(bytes, std::make_integer_sequence<int, kVectorBytes>{});
    store_up_to(reinterpret_cast<std::uint8_t*>(target) + first, bytes, count - first);
  }
  return {peak[0] * (1.0f / INT8_MAX), fold_lanes<Sum>(sum, kAllLanes)[0]};
}

OPDOCK_FLATTEN inline void round_row(const float* input, Index depth, const PanelLayout& layout,
                                     std::int8_t* values, GroupTerms* terms) {
  const Index group = layout.group_values, padded = layout.blocks * layout.block_values;
  const bool for_nibbles = layout.bits == 4;
  Index first = 0;
  for (; group == kUsualGroup && first + kUsualGroup <= depth; first += kUsualGroup) {
    *terms++ = round_group(input + first, kUsualGroup, kUsualGroup, for_nibbles, values + first);
  }
  for (; first < padded; first += group) {
    const Index present = clamped(depth - first, 0, group);
    *terms++ =
        round_group(input + lesser(first, depth), present, group, for_nibbles, values + first);
  }
}

/// Adds the products of `Rows` rows with a panel to `totals`. Those stay in memory: they are
/// touched once a group, and the registers hold the integer sums.
template <int Bits, int Rows>
OPDOCK_NOINLINE OPDOCK_FLATTEN void rounded_tile(const RoundedRows& rows, Index first_row,
                                                 const PackedPanel& panel, float* totals) {
  const PanelLayout layout = *panel.layout;
  const Index value_stride = rows.value_stride, term_stride = rows.term_stride;
  const std::int8_t* values = rows.values + first_row * value_stride;
  const GroupTerms* terms = rows.terms + first_row * term_stride;
  const std::uint8_t* weights = panel.data;
  for (Index block = 0; block < layout.blocks; ++block) {
    const BlockHeader header = take_header(weights, layout);
    const std::int8_t* block_end = values + layout.block_values;
    do {
      CodeSums<Bits, Rows> sums;
      const auto add_step = [&] {
        prefetch_ahead<kStepBytes<Bits>>(weights);
        sums.add_step(weights, values, value_stride);
        weights += kStepBytes<Bits>;
        values += kStepValues;
      };
      // With one row, so short a loop would cost half as much as its steps.
      if (Rows == 1 && layout.group_values == kUsualGroup) {
        OPDOCK_UNROLL
        for (Index at = 0; at < kUsualGroup; at += kStepValues) add_step();
      } else {
        const std::int8_t* group_end = values + layout.group_values;
        do {
          add_step();
          values = stepped(values, 0);
        } while (values != group_end);
      }

      float* target = stepped(totals, 0);
      OPDOCK_UNROLL
      for (int vector = 0; vector < kPackedVectors; ++vector) {
        const Floats scales = load(header.scales + vector * kLanes);
        const Floats offsets =
            -float{sums.kCodeOffset} - load(header.zero_points + vector * kLanes);
        OPDOCK_UNROLL
        for (int row = 0; row < Rows; ++row) {
          const GroupTerms& own = terms[row * term_stride];
          const Floats sum =
              multiply_add(offsets, splat(own.sum), to_floats(sums.sum(row, vector)));
          float* total = target + row * kPanelChannels + vector * kLanes;
          store(total, multiply_add(sum, scales * own.scale, load(total)));
        }
      }
      ++terms;
    } while (values != block_end);
  }
}

template <int Rows = kTileRows>
OPDOCK_INLINE void multiply_tile(const RoundedRows& rows, Index first_row, Index count,
                                 const PackedPanel& panel, const FloatOutput& output) {
  if constexpr (Rows > 1) {
    if (count < Rows) return multiply_tile<Rows - 1>(rows, first_row, count, panel, output);
  }
  alignas(kCacheLine) float totals[Rows * kPanelChannels];
  OPDOCK_UNROLL
  for (Index at = 0; at < Rows * kPanelChannels; at += kLanes) store(totals + at, splat(0));
  const auto tile = panel.layout->bits == 4 ? rounded_tile<4, Rows> : rounded_tile<8, Rows>;
  tile(rows, first_row, panel, totals);
  finish_rows(totals, first_row, Rows, panel, output);
}

inline void multiply_rounded(const RoundedRows& rows, Index count, const PackedPanel& panel,
                             const FloatOutput& output) {
  for (Index first = 0; first < count; first += kTileRows) {
    multiply_tile(rows, first, count - first, panel, output);
  }
}

}  // namespace opdock::OPDOCK_ISA
