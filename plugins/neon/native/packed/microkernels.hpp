// The micro-kernels for weights that stay packed: 4-bit or 8-bit codes in blocks, or 16-bit floats.
//
// Weights are stored alike for every instruction set, in panels of 16 output channels, so that a
// product reads them in one sweep. A panel is a series of blocks along the depth, and a block is a
// series of lines, each of which has an entry for every channel:
//
//   the scales
//   the zero points, unless all blocks have the same one
//   the codes: a word holds eight neighbouring 4-bit ones, unsigned, or four 8-bit ones, signed
//
// Such a word is what one lane of a dot-product instruction takes. Scales and zero points are
// float16 if that holds them all exactly, as it does for most models, and a token then has a tenth
// less to read. A float16 panel has no scales, and is just 16 values for each position. In a
// bfloat16 panel, a word holds two neighbouring values.
#pragma once

#include <cstdint>

#include "float/microkernels.hpp"

namespace opdock {

constexpr Index kPanelChannels = 16;

/// The values along the depth that one turn of an inner loop takes.
constexpr Index kStepValues = 8;

struct PanelLayout {
  /// 4 or 8 for codes, and 16 for float16.
  Index bits;
  Index blocks;
  /// The values of a block, and of each group in it that is summed and rounded apart. Both are
  /// whole steps, so the depth is padded.
  Index block_values;
  Index group_values;
  /// The bytes of a scale or a zero point: 2 or 4.
  Index term_bytes = sizeof(float);
  /// Whether all blocks have one zero point, which is a whole number.
  bool shares_zero_point = false;
  std::int32_t zero_point = 0;
  /// Whether 16 bits are the upper half of a float32, and not a float16.
  bool is_bfloat = false;
  Index panel_bytes = 0;
};

/// The longest group of 4-bit codes whose products can be added up in 16 bits.
constexpr Index kLongestNibbleGroup = 32;
/// Longer groups of 8-bit codes would round more coarsely, and save next to nothing.
constexpr Index kLongestByteGroup = 128;

struct GroupTerms {
  /// What a group of rounded values is multiplied by.
  float scale;
  /// Their sum, which meets the zero points.
  float sum;
  /// What a shared zero point, and any offset of the instruction set's, add to the integer sums.
  std::int32_t correction;
};

/// A tile of rows of floats that were rounded to 8 bits: from -127 to 127, padded with zeros. The
/// rows take turns, with a step of values or with the terms of a group, so that an inner loop reads
/// them all through one pointer.
struct RoundedTile {
  std::int8_t* values;
  GroupTerms* terms;
  Index rows;
};

/// One panel, or with more channels than that has, several neighbouring ones.
struct PackedPanel {
  const std::uint8_t* data;
  const PanelLayout* layout;
  Index first_channel;
  Index channels;
};

/// The panels that a product with one row reads in one sweep.
struct PanelSweep {
  PackedPanel panels;
  Index bytes;
  /// What the thread is going to read after them.
  const void* upcoming;
};

struct PackedMicrokernels {
  /// The rows in a full tile of `multiply_rounded`.
  Index tile_rows;
  /// The neighbouring panels that it takes at once.
  Index tile_panels;
  /// About how many multiply-adds that does in a cycle.
  Index products_per_cycle;

  /// Rounds a tile's rows of `depth` values, in the order that the layout's codes need.
  void (*round_rows)(const float* input, Index depth, const PanelLayout&, const RoundedTile&);
  void (*multiply_rounded)(const RoundedTile&, Index first_row, const PackedPanel&,
                           const FloatOutput&);
  /// The same for a product that has only one row.
  void (*multiply_rounded_row)(const RoundedTile&, const PanelSweep&, const FloatOutput&);
  /// One row of floats, which is padded to the depth of the layout.
  void (*multiply_row)(const float* input, const PanelSweep&, const FloatOutput&);
  /// Writes some whole vectors of a panel's channels as floats, a row for each padded position.
  void (*expand)(const PackedPanel&, Index first, Index count, float* target, Index stride);
};

// clang-format off
namespace portable { extern const PackedMicrokernels kPackedMicrokernels; }
namespace neon { extern const PackedMicrokernels kPackedMicrokernels; }
namespace neon_dot { extern const PackedMicrokernels kPackedMicrokernels; }
namespace neon_i8mm { extern const PackedMicrokernels kPackedMicrokernels; }
namespace avx2 { extern const PackedMicrokernels kPackedMicrokernels; }
namespace avx_vnni { extern const PackedMicrokernels kPackedMicrokernels; }
namespace avx512_vnni { extern const PackedMicrokernels kPackedMicrokernels; }
// clang-format on

/// The table of the active instruction set. AVX-512 without VNNI takes that of AVX2.
const PackedMicrokernels& packed_microkernels();

}  // namespace opdock
