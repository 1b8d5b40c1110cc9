// The micro-kernels for weights that stay packed: 4-bit or 8-bit codes in blocks, or float16.
//
// Weights are stored alike for every instruction set, in panels of 16 output channels, so that a
// product reads them in one sweep. A panel is a series of blocks along the depth, and a block is a
// series of cache lines, each of which has a 32-bit word for every channel:
//
//   the scales
//   the zero points, unless all blocks have the same one
//   the codes: a word holds eight neighbouring 4-bit ones, unsigned, or four 8-bit ones, signed
//
// Such a word is what one lane of a dot-product instruction takes. A float16 panel has no scales,
// and is just 16 values for each position along the depth.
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
  /// The values of a block, and of each group in it that is rounded to one scale. Both are whole
  /// steps, so the depth is padded.
  Index block_values;
  Index group_values;
  /// A line with the zero point of all blocks, or null if each block has its own.
  const float* shared_zero_points;
};

/// The longest group of 4-bit codes whose products can be added up in 16 bits.
constexpr Index kLongestNibbleGroup = 32;

/// What a group of rounded values is multiplied by, and their sum, which meets the zero points.
struct GroupTerms {
  float scale;
  float sum;
};

/// Rows of floats that were rounded to 8 bits: from -127 to 127, padded with zeros.
struct RoundedRows {
  std::int8_t* values;
  GroupTerms* terms;
  /// The values and the terms of one row.
  Index value_stride;
  Index term_stride;
};

struct PackedPanel {
  const std::uint8_t* data;
  const PanelLayout* layout;
  Index first_channel;
  Index channels;
};

struct PackedMicrokernels {
  /// The rows in a full tile of `multiply_rounded`.
  Index tile_rows;
  /// About how many multiply-adds that does in a cycle.
  Index products_per_cycle;

  /// Rounds one row of `depth` values, in the order that the layout's codes need.
  void (*round_row)(const float* input, Index depth, const PanelLayout&, std::int8_t* values,
                    GroupTerms* terms);
  void (*multiply_rounded)(const RoundedRows&, Index rows, const PackedPanel&, const FloatOutput&);
  /// One row of floats, which is padded to the depth of the layout.
  void (*multiply_row)(const float* input, const PackedPanel&, const FloatOutput&);
  /// Writes some whole vectors of a panel's channels as floats, a row for each padded position.
  void (*expand)(const PackedPanel&, Index first, Index count, float* target, Index stride);
  void (*widen_halves)(const std::uint8_t* halves, Index count, float* output);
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
