// The micro-kernels of 8-bit convolutions: plain structs of arguments, and one table for each
// instruction set. Strides and sizes count bytes.
//
// All of them are built on one instruction, the `dot` of simd/dot.hpp. Its operands are *values*
// from the input and weights: bytes where the processor has dot products, and 16-bit integers
// elsewhere. A *word* is as many values as one 32-bit lane multiplies and adds at a time.
//
// To *stage* the input is to copy a block of it into a thread's workspace as such values, with its
// padding. A *product* then multiplies the window of each staged pixel by a *panel*, the packed
// weights of a few vectors of output channels. It goes through the windows in *steps* of a word or
// two, and keeps a *tile* of 32-bit sums, some pixels by the panel's channels, in registers.
//
// The values keep their zero point. Each channel's sum begins at a *start* instead of zero, which
// is its bias less that zero point times the sum of its weights.
#pragma once

#include "quantized/microkernels.hpp"

namespace opdock {

/// The most bytes that any instruction set has in a vector.
constexpr Index kMostVectorBytes = 64;

/// `count` runs of `size` bytes from each of several rows, to be zipped into words.
struct WordRows {
  const std::uint8_t* rows[4];
  Index count;
  Index size;
  Index source_stride;
  Index target_stride;
  std::uint32_t flip;
};

/// Pixels that were staged for a product, and where the values are that each one multiplies.
struct ProductInput {
  /// A dense product loads ahead, and so needs this many more `steps`, which may be zero.
  static constexpr Index kStepsAhead = 2;

  const std::uint8_t* data;
  /// Where the window of each pixel starts.
  const Index* offsets;
  Index pixels;
  /// Each pixel reads at each of these offsets: the values of one depth step, or a word for each
  /// channel if the product is depthwise.
  const Index* steps;
  Index step_count;
  /// What to add to all the sums of each pixel: see `QuantizedConvWeights::offset`. May be null.
  const std::int32_t* pixel_terms;
};

/// AVX2 multiplies bytes with an instruction that adds two neighbouring products in 16 bits, and
/// saturates. That cannot happen while the sum of the two weights is at most this in size, as it
/// nearly always is where a tensor has one scale. Of a pair beyond it, the second weight is taken
/// out of its panel, and goes into a row that is otherwise zero. The product makes that step again
/// with this row, and so stays exact.
constexpr int kMostPairSum = 128;

struct RepeatedSteps {
  /// Their positions among the product's steps, and a row of weights for each.
  const Index* positions = nullptr;
  const std::uint8_t* weights = nullptr;
  Index count = 0;
};

/// Some neighbouring output channels, with weights as [step][channel][value]. A product may read
/// `kMostVectorBytes` past them.
struct ProductPanel {
  const std::uint8_t* weights;
  Index bytes;
  /// Added to ProductInput::data.
  Index input_offset;
  Index first_channel;
  Index channels;
  RepeatedSteps repeated{};
};

struct ProductPanels {
  const ProductPanel* begin;
  const ProductPanel* end;
  /// Whether to fetch each panel's successor into the cache meanwhile.
  bool prefetch;
  /// The successor of the last one, if a later call will take it.
  const ProductPanel* following = nullptr;
};

/// What is known of all the sums of a convolution, whatever its input. NEON takes shortcuts then.
struct SumBounds {
  /// 1.5 * 2^23 as a float. With a number below `kSmallSum` added, its bits are their exact sum.
  static constexpr std::int32_t kFloatOffset = 0x4b400000;
  static constexpr double kSmallSum = 0x1p22;
  static constexpr double kSmallResult = 32000;

  /// Each is below `kSmallSum` in size, and the starts have `kFloatOffset` added.
  bool are_floats;
  /// Times its multiplier, each is below `kSmallResult` in size.
  bool fit_16_bits;
};

/// Where sums go. Each is first scaled: (start + sum) * multiplier.
struct ProductOutput {
  /// A depthwise product makes only bytes. Sums are left as they are, in whole vectors, and only by
  /// a product of 16-bit values.
  enum class Type { bytes, floats, sums };

  Type type;
  std::uint8_t* data;
  Index pixel_stride;
  /// One of each for every channel.
  const std::int32_t* starts;
  const float* multipliers;

  /// Bytes take the zero point, and are rounded and clamped.
  Encoding encoding;
  SumBounds bounds;

  /// Floats take a bias for each channel, and are clamped.
  const float* biases;
  float low;
  float high;
};

/// The 6x6 staged pixels that a tile of Winograd's reads.
struct WinogradValues {
  const std::uint8_t* data;
  Index row_bytes;
  Index pixel_bytes;
  /// The distance between the points that they become, in whole vectors.
  Index point_bytes;
};

/// The sums of such a tile's 36 points.
struct WinogradProducts {
  /// Each point has room for a multiple of so many channels.
  static constexpr Index kChannelStep = kMostFloatLanes;

  const std::uint8_t* data;
  Index point_bytes;
  Index channels;
  /// The rows above this one are another tile's to write.
  Index first_row;
  Index output_row_bytes;
};

/// Rows of a depthwise convolution whose window slides along them, reading the input in place.
struct SlidingRows {
  static constexpr Index kMostRows = 8;
  static constexpr Index kLargestWindow = 5;

  /// For each output row, the rows that it reads. The last output row fills the rest of both.
  const std::uint8_t* inputs[kMostRows][kLargestWindow];
  std::uint8_t* outputs[kMostRows];
  Index rows;
  /// The window is square: 3 or 5. The stride is 1 or 2.
  Index window;
  Index stride;
  /// The columns that the first window has before the input's first.
  Index padding;
  Index input_columns;
  Index output_columns;
  Index column_bytes;
  /// What turns stored bytes into the values of `dot`, and the value of padding.
  std::uint32_t flip;
  std::uint32_t zero;
  Encoding encoding;
  SumBounds bounds;
};

/// 8, 16, 32 or 64 neighbouring channels, repeated for as many rows as fill a vector of values.
/// Everything that it has for each lane is in the order of `zip`.
struct SlidingStrip {
  Index first_channel;
  Index channels;
  /// [pass][column of the window][word of the column], and see `zips_columns`.
  const std::uint8_t* weights;
  Index passes;
  const std::int32_t* starts;
  const float* multipliers;
};

struct QuantizedConvMicrokernels {
  /// The 32-bit sums in a vector.
  Index lanes;
  /// The vectors in the best panel of a product, and in the widest.
  Index panel_vectors;
  Index widest_panel_vectors;
  /// The size of a staged value and of a weight: 1 or 2.
  Index value_bytes;
  /// Whether staged values are counted from -128.
  bool signed_values;
  Index least_weight;
  /// Whether it can take sums that `SumBounds::are_floats`.
  bool takes_float_sums;
  /// The values that one lane multiplies at a time: in a depthwise product, and in a dense one.
  Index word_values;
  Index lane_values;
  /// The values that a step of a dense product takes from each pixel.
  Index depth_step;
  /// About how long a dense product takes, over one of 16-bit values.
  double product_time;
  /// Whether `slide` takes a word of weights as [lane][value], and not as [value][lane].
  bool zips_columns;

  /// Turns bytes into staged values. It may write a vector's worth of them past the end.
  void (*stage)(const std::uint8_t* source, Index count, std::uint32_t flip, std::uint8_t* target);
  /// The same for words of a value from each row. Only a single run may be under a vector.
  void (*stage_words)(const WordRows&, std::uint8_t* target);
  /// Writes `least` plus each byte as a 16-bit weight, a whole vector at a time.
  void (*widen_weights)(const std::uint8_t* source, Index count, int least, std::uint8_t* target);
  /// `factor` times the sum of `values` at every step of each pixel. Only for byte values. The
  /// pixels are rounded up to `lanes`.
  void (*sum_windows)(const ProductInput&, Index values, std::int32_t factor, std::int32_t* sums);
  void (*dense)(const ProductInput&, ProductPanels, const ProductOutput&);
  /// Null if that of `widening_microkernels` is better.
  void (*depthwise)(const ProductInput&, ProductPanels, const ProductOutput&);
  /// May be null.
  void (*slide)(const SlidingRows&, const SlidingStrip&);
  /// Only for 16-bit values.
  void (*winograd_input)(const WinogradValues&, std::uint8_t* points);
  void (*winograd_output)(const WinogradProducts&, const ProductOutput&);

  Index word_bytes() const { return word_values * value_bytes; }
};

// clang-format off
namespace portable { extern const QuantizedConvMicrokernels kQuantizedConvMicrokernels; }
namespace neon { extern const QuantizedConvMicrokernels kQuantizedConvMicrokernels; }
namespace neon_bytes { extern const QuantizedConvMicrokernels kQuantizedConvMicrokernels; }
namespace neon_dot { extern const QuantizedConvMicrokernels kQuantizedConvMicrokernels; }
namespace neon_i8mm { extern const QuantizedConvMicrokernels kQuantizedConvMicrokernels; }
namespace avx2 { extern const QuantizedConvMicrokernels kQuantizedConvMicrokernels; }
namespace avx2_bytes { extern const QuantizedConvMicrokernels kQuantizedConvMicrokernels; }
namespace avx512 { extern const QuantizedConvMicrokernels kQuantizedConvMicrokernels; }
namespace avx_vnni { extern const QuantizedConvMicrokernels kQuantizedConvMicrokernels; }
namespace avx512_vnni { extern const QuantizedConvMicrokernels kQuantizedConvMicrokernels; }
// clang-format on

/// The table of the active instruction set.
const QuantizedConvMicrokernels& quantized_conv_microkernels();

/// A faster table for dense products whose weights keep to `kMostPairSum`, or null.
const QuantizedConvMicrokernels* pairing_microkernels();

/// The best table whose weights have 16 bits, and so hold any byte less any zero point.
const QuantizedConvMicrokernels& widening_microkernels();

}  // namespace opdock
