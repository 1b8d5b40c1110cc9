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

struct WrappingSum {
  static OPDOCK_INLINE Floats combine(Floats a, Floats b) {
    return Floats(wrapping_add(Ints(a), Ints(b)));
  }
};

/// The low nibbles of a word are its even codes, so those values come first in each step.
template <int... Lane>
OPDOCK_INLINE Bytes evens_first(Bytes v, std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(v, v, (Lane / 8 * 8 + Lane % 4 * 2 + Lane % 8 / 4)...);
}

/// `count` floats, of which those from `present` on are padding.
struct FloatGroup {
  const float* data;
  Index present;
  Index count;

  OPDOCK_INLINE Floats vector_at(Index at) const {
    return at < present ? load_up_to(data + at, present - at) : splat(0);
  }
};

/// The floor keeps its reciprocal finite.
OPDOCK_INLINE float peak_of(const FloatGroup& group) {
  Floats peak = splat(0x1p-110f);
  for (Index at = 0; at < group.count; at += kLanes) {
    peak = GreatestMagnitude::combine(peak, abs(group.vector_at(at)));
  }
  return fold_lanes<GreatestMagnitude>(peak, std::make_integer_sequence<int, kLanes>{})[0];
}

/// For a tile of so many `rows`.
OPDOCK_INLINE GroupTerms round_group(const FloatGroup& group, float peak, const PanelLayout& layout,
                                     Index rows, std::int8_t* target) {
  const Index count = group.count;
  const Floats factor = splat(INT8_MAX / peak);
  Ints sum{};
  for (Index first = 0; first < count; first += kVectorBytes) {
    Quad steps;
    OPDOCK_UNROLL
    for (int part = 0; part < 4; ++part) {
      const Ints rounded = scaled(group.vector_at(first + part * kLanes), factor, splat(0));
      sum = wrapping_add(sum, rounded);
      steps.parts[part] = wrapping_add(rounded, Ints{} + 128);
    }
    Bytes bytes = after_narrow(narrow(steps)) ^ 128;
    if (layout.bits == 4)
      bytes = evens_first(bytes, std::make_integer_sequence<int, kVectorBytes>{});
    OPDOCK_UNROLL
    for (Index at = 0; at < kVectorBytes; at += kStepValues) {
      if (first + at >= count) break;
      __builtin_memcpy(target + (first + at) * rows, reinterpret_cast<const char*>(&bytes) + at,
                       kStepValues);
    }
  }
  const int total =
      Ints(fold_lanes<WrappingSum>(Floats(sum), std::make_integer_sequence<int, kLanes>{}))[0];
  const int offset = layout.zero_point + (layout.bits == 8 ? CodeSums<8, 1>::kCodeOffset : 0);
  // A value that is not finite may leave any sum, which the scale then spoils.
  const auto correction = static_cast<std::uint32_t>(-offset) * static_cast<std::uint32_t>(total);
  return {peak * (1.0f / INT8_MAX), static_cast<float>(total),
          static_cast<std::int32_t>(correction)};
}

/// Calls `visit(group, terms, target)` for each group of a row, with the usual sizes as constants.
template <class Visit>
OPDOCK_INLINE void for_each_group(const float* input, Index depth, const PanelLayout& layout,
                                  const RoundedTile& tile, Index row, Visit visit) {
  const Index size = layout.group_values, padded = layout.blocks * layout.block_values;
  GroupTerms* terms = tile.terms + row;
  Index first = 0;
  const auto take = [&](Index present, Index count) {
    visit(FloatGroup{input + row * depth + lesser(first, depth), present, count}, *terms,
          tile.values + first * tile.rows + row * kStepValues);
    first += count;
    terms += tile.rows;
  };
  while (size == kUsualGroup && first + size <= depth) take(kUsualGroup, kUsualGroup);
  while (size == kLongestByteGroup && first + size <= depth)
    take(kLongestByteGroup, kLongestByteGroup);
  while (first < padded) take(clamped(depth - first, 0, size), size);
}

/// The peaks have a pass of their own, so that no group waits for its peak.
OPDOCK_FLATTEN inline void round_rows(const float* input, Index depth, const PanelLayout& given,
                                      const RoundedTile& given_tile) {
  const PanelLayout layout = given;
  const RoundedTile tile = given_tile;
  for (Index row = 0; row < tile.rows; ++row) {
    for_each_group(input, depth, layout, tile, row,
                   [](const FloatGroup& group, GroupTerms& terms, std::int8_t*) {
                     terms.scale = peak_of(group);
                   });
  }
  for (Index row = 0; row < tile.rows; ++row) {
    for_each_group(input, depth, layout, tile, row,
                   [&](const FloatGroup& group, GroupTerms& terms, std::int8_t* target) {
                     terms = round_group(group, terms.scale, layout, tile.rows, target);
                   });
  }
}

/// A group's integer sums, less what the zero points have added to them.
OPDOCK_INLINE Floats centred(Ints sums, const GroupTerms& terms, bool shares_zero_point,
                             Floats zero_points) {
  const Floats sum = to_floats(wrapping_add(sums, Ints{} + terms.correction));
  return shares_zero_point ? sum : multiply_add(-zero_points, splat(terms.sum), sum);
}

/// Adds the products of `Rows` rows with some panels to `totals`, which has the rows of one panel
/// after those of the other. Where the registers cannot hold the totals beside the integer sums,
/// the totals stay in memory, since they are touched only once a group.
template <int Bits, int Rows, int Panels>
OPDOCK_NOINLINE OPDOCK_FLATTEN void rounded_tile(const RoundedTile& tile, const PackedPanel& panel,
                                                 float* totals) {
  constexpr bool kHoldsTotals = Panels == 1 && 4 * Rows * kPackedVectors <= kRegisters;
  // With few sums, so short a loop would cost half as much as its steps. With 16 registers, it
  // would keep some sums of a full tile on the stack.
  constexpr bool kUnrolls = kHoldsTotals || (kRegisters == 16 && Rows == kTileRows);
  const PanelLayout layout = *panel.layout;
  const std::int8_t* values = tile.values;
  const GroupTerms* terms = tile.terms;
  const std::uint8_t* weights = panel.data;
  const Lookahead ahead(weights, layout.panel_bytes, weights + Panels * layout.panel_bytes, Panels);
  Tile<Rows, kPackedVectors> held{};
  for (Index block = 0; block < layout.blocks; ++block) {
    const BlockHeader header{weights, layout};
    OPDOCK_UNROLL
    for (int at = 0; at < Panels; ++at) {
      prefetch_at(weights + at * layout.panel_bytes,
                  Panels == 1 ? kPrefetchDistance : ahead.from(weights));
    }
    weights += header_bytes(layout);
    const std::int8_t* block_end = values + Rows * layout.block_values;
    do {
      std::conditional_t<Panels == 1, CodeSums<Bits, Rows>, WordSums<Bits, Rows, Panels>> sums;
      if constexpr (Panels > 1) sums.panel_bytes = layout.panel_bytes;
      const Index distance = Panels == 1 ? kPrefetchDistance : ahead.from(weights);
      const auto add_step = [&] {
        OPDOCK_UNROLL
        for (int at = 0; at < Panels; ++at)
          prefetch_ahead<kStepBytes<Bits>>(weights + at * layout.panel_bytes, distance);
        sums.add_step(weights, values);
        weights += kStepBytes<Bits>;
        values += Rows * kStepValues;
      };
      if constexpr (Panels > 1) {
        const std::int8_t* group_end = values + Rows * layout.group_values;
        do {
          OPDOCK_UNROLL
          for (Index at = 0; at < kUsualGroup; at += kStepValues) add_step();
        } while (Bits == 8 && values != group_end);
      } else if (kUnrolls && layout.group_values == kUsualGroup) {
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
        for (int vector = 0; vector < Panels * kPackedVectors; ++vector) {
          const int which = vector / kPackedVectors, part = vector % kPackedVectors;
          const BlockHeader own_header{header.data + which * layout.panel_bytes, layout};
          const Floats scales = own_header.scales(part), zero_points = own_header.zero_points(part);
          OPDOCK_UNROLL
          for (int row = 0; row < Rows; ++row) {
            const GroupTerms& own = terms[row];
            const Floats sum = centred(sums.sum(row, vector), own, shares_zero_point, zero_points);
            float* total = target + (which * kTileRows + row) * kPanelChannels + part * kLanes;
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
OPDOCK_INLINE void multiply_tile(const RoundedTile& tile, const PackedPanel& panels,
                                 float* totals) {
  if constexpr (Rows > 1) {
    if (tile.rows < Rows) return multiply_tile<Rows - 1>(tile, panels, totals);
  }
  const bool has_nibbles = panels.layout->bits == 4;
  // Few rows wait for their weights anyway.
  if constexpr (kTilePanels > 1 && 2 * Rows > kTileRows) {
    constexpr auto kOfNibbles = rounded_tile<4, Rows, kTilePanels>,
                   kOfBytes = rounded_tile<8, Rows, kTilePanels>;
    if (panels.channels > (kTilePanels - 1) * kPanelChannels &&
        panels.layout->group_values % kUsualGroup == 0)
      return (has_nibbles ? kOfNibbles : kOfBytes)(tile, panels, totals);
  }
  for (Index at = 0; at * kPanelChannels < panels.channels; ++at) {
    (has_nibbles ? rounded_tile<4, Rows, 1>
                 : rounded_tile<8, Rows, 1>)(tile, one_of(panels, at),
                                             totals + at * kTileRows * kPanelChannels);
  }
}

inline void multiply_rounded(const RoundedTile& tile, Index first_row, const PackedPanel& panels,
                             const FloatOutput& output) {
  constexpr Index kPanelTotals = kTileRows * kPanelChannels;
  alignas(kCacheLine) float totals[kTilePanels * kPanelTotals];
  OPDOCK_UNROLL
  for (Index at = 0; at < kTilePanels * kPanelTotals; at += kLanes) store(totals + at, splat(0));
  multiply_tile<kTileRows>(tile, panels, totals);
  for (Index at = 0; at * kPanelChannels < panels.channels; ++at) {
    finish_rows<kTileRows>(totals + at * kPanelTotals, first_row, tile.rows, one_of(panels, at),
                           output);
  }
}

/// Most 4-bit models have the usual layout, whose constants take a third of the instructions away.
template <int Bits, bool IsUsual>
OPDOCK_NOINLINE OPDOCK_FLATTEN void rounded_row(const RoundedTile tile, const PanelSweep& sweep,
                                                const FloatOutput& output) {
  const PanelLayout& given = *sweep.panels.layout;
  const PanelLayout layout =
      IsUsual ? PanelLayout{4, given.blocks, kUsualGroup, kUsualGroup, 2, true} : given;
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

inline void multiply_rounded_row(const RoundedTile& tile, const PanelSweep& sweep,
                                 const FloatOutput& output) {
  const PanelLayout& layout = *sweep.panels.layout;
  if (layout.bits == 8) return rounded_row<8, false>(tile, sweep, output);
  const bool is_usual =
      layout.block_values == kUsualGroup && layout.term_bytes == 2 && layout.shares_zero_point;
  (is_usual ? rounded_row<4, true> : rounded_row<4, false>)(tile, sweep, output);
}

}  // namespace opdock::OPDOCK_ISA
