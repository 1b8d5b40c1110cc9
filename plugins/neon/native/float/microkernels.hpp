// The float micro-kernels: plain structs of arguments, and one table for each instruction set.
// Whatever is `Basic` serves both float32 and `Half`.
// Strides and sizes count elements. No micro-kernel touches memory outside its operands.
#pragma once

#include "core/half.hpp"
#include "core/walks.hpp"

namespace opdock {

/// The most lanes that any instruction set has. Per-channel tables are padded by this much.
constexpr Index kMostFloatLanes = 16;

/// The most products that are added up in half precision.
constexpr Index kMostHalfProducts = 128;

enum class ActivationKind { none, clamp, prelu, hard_swish };

/// What a convolution does to its sums while they are still in registers.
struct Activation {
  ActivationKind kind = ActivationKind::none;
  /// clamp: the bounds. hard_swish: a scale and a shift of the result.
  float first = 0;
  float second = 0;
};

/// Where sums go: activation(bias + sum + residual).
template <class T>
struct BasicFloatOutput {
  T* data;
  Index pixel_stride;
  /// May be null. Channels from `residual_channels` on have no residual.
  const T* residual;
  Index residual_stride;
  Index residual_channels;
  const T* bias;
  const T* slopes;
  Activation activation;
};
using FloatOutput = BasicFloatOutput<float>;

/// Where, from a pixel's start, the values are that it multiplies: a stride of them at each offset
/// before `singles`, and one at each of the others.
struct GemmDepth {
  const Index* offsets;
  const Index* singles;
  const Index* end;
};

/// `count` pixels, which start at the offsets `pixels` from `data`.
template <class T>
struct BasicGemmInput {
  const T* data;
  const Index* pixels;
  Index count;
  GemmDepth depth;
};
using GemmInput = BasicGemmInput<float>;

constexpr Index kWidestPairedVectors = 3;

/// Some neighbouring output channels, with a row of whole vectors of weights for each value.
template <class T>
struct BasicGemmPanel {
  const T* weights;
  Index first_channel;
  Index channels;
  /// Whether a row is for a stride of two values instead, with two lanes for each channel. Half a
  /// vector of channels then fills a whole one.
  bool paired;
  /// The weights that come next, to fetch into the cache meanwhile.
  const T* upcoming;
};
using GemmPanel = BasicGemmPanel<float>;

/// A row of `depth` values, and a matrix that makes `columns` of them, with rows `stride` apart.
struct ThinProduct {
  const float* row;
  const float* matrix;
  Index stride;
  Index depth;
  Index columns;
};

/// One output row of a depthwise convolution.
template <class T>
struct BasicDepthwiseRow {
  /// Column 0 of the first of `rows` input rows under the window.
  const T* input;
  Index rows;
  Index row_stride;
  Index pixel_stride;
  Index input_width;
  /// The input column of the first tap; negative inside the padding.
  Index first_column;
  Index kernel_width;
  Index stride;
  Index dilation;
  Index output_width;
  /// Whether a window of three columns has at most one of padding, at either end of the row.
  bool is_thinly_padded;
  /// Blocks of [kernel row][kernel column][lanes], `block_stride` apart, from the first row on.
  const T* weights;
  Index block_stride;
  /// At least a vector of channels. The last block overlaps its neighbour and ends with them.
  Index first_channel;
  Index end_channel;
};

/// Two output rows of 3x3 windows with a stride of one. The row's `input` is then the second of
/// their four input rows, and its `weights` are whole.
template <class T>
struct BasicRowPair {
  static constexpr Index kLeastWidth = 4;

  BasicFloatOutput<T> upper;
  BasicFloatOutput<T> lower;
  /// Only these two may be padding.
  bool has_first_row;
  bool has_last_row;
};

/// The side of a tile of outputs, and of the inputs that it reads.
constexpr Index kWinogradTile = 4;
constexpr Index kWinogradSpan = 6;
/// The nodes ±1/√2 and ±√2 round less than the usual ±1 and ±2, at the same cost.
constexpr float kWinogradNode = 0.70710678f;

/// The 6x6 pixels that one tile reads, and how many of its outputs are wanted.
struct WinogradPixels {
  const float* data;
  Index row_stride;
  /// At least a vector of them.
  Index channels;
  Index height;
  Index width;
};

/// The 36 points of one tile's sums, and the part of the tile that is inside the output.
struct WinogradSums {
  const float* data;
  Index point_stride;
  /// At least a vector of channels.
  Index first_channel;
  Index end_channel;
  Index output_width;
  Index height;
  Index width;
};

// clang-format off
enum class BinaryOp {
  add, subtract, multiply, divide, maximum, minimum, squared_difference, prelu, add_product
};
enum class UnaryOp {
  clamp, leaky_relu, hard_swish, sigmoid, tanh, gelu, gelu_tanh, erf, exp, sqrt,
  rsqrt, swish, log, softplus, sin, cos, tan, asin, acos, atan, sinh, cosh, asinh, acosh, atanh,
  elu, abs, negate, square, floor, ceil, round, threshold
};
enum class Reduction { sum, max, min };
// clang-format on

/// clamp: the bounds. leaky_relu, elu: the slope. hard_swish: a scale and a shift.
/// threshold: what a value must exceed, and what takes its place otherwise.
struct UnaryFunction {
  UnaryOp op;
  float first;
  float second;
};

/// A factor and a term for each of the `channels` of [any, channels, inner], and then a clamp.
struct ScaleShift {
  const float* scales;
  const float* shifts;
  Index channels;
  Index inner;
  float low;
  float high;
};

/// What decides how weights are packed.
struct GemmTiling {
  Index lanes;
  /// The vectors in the best panel of a matrix product, and in the widest.
  Index panel_vectors;
  Index widest_panel_vectors;
  /// The values of a pixel that the product takes at once, and whether it knows paired panels.
  Index stride_depth;
  bool has_pairs;
};

template <class T>
struct BasicFloatMicrokernels : GemmTiling {
  void (*gemm)(const BasicGemmInput<T>&, const BasicGemmPanel<T>&, const BasicFloatOutput<T>&);
  void (*depthwise)(const BasicDepthwiseRow<T>&, const BasicFloatOutput<T>&);
  /// For thinly padded rows, from column `x` on. Null where there are too few registers.
  void (*depthwise_two_rows)(const BasicDepthwiseRow<T>&, Index x, const BasicRowPair<T>&);
  /// A sum or a maximum.
  void (*pool)(Reduction, const PoolRow<T>&, float low, float high, T* output);
  void (*binary)(BinaryOp, const BinaryRuns<T>&, float low, float high, T* output);
};

struct FloatMicrokernels : BasicFloatMicrokernels<float> {
  void (*row_times_matrix)(const ThinProduct&, float* output);
  void (*row_times_transposed)(const ThinProduct&, float* output);
  /// Whether the energy of the pixels is finite, and each wanted window has `least_share` of it.
  bool (*winograd_is_even)(const WinogradPixels&, const float* gains, float least_share);
  /// Writes the points, as [36][channels].
  void (*winograd_input)(const WinogradPixels&, float* output);
  /// From nine runs of `count` taps, `tap_stride` apart, writes 36 runs of points, `point_stride`
  /// apart. A run is at least a vector.
  void (*winograd_filters)(const float* taps, Index tap_stride, Index count, float* points,
                           Index point_stride);
  /// Returns whether the sums were finite.
  bool (*winograd_output)(const WinogradSums&, const FloatOutput&);
  void (*unary)(UnaryFunction, const float* input, Index count, float* output);
  /// For `count` elements, of which `input` and `output` are the tensors' `first`.
  void (*scale_shift)(const ScaleShift&, Index first, Index count, const float* input,
                      float* output);
  /// Reduces `length` rows, `stride` apart, to one row of `count` values, and scales it.
  void (*reduce_rows)(Reduction, const float* input, Index length, Index stride, Index count,
                      float scale, float* output);
  float (*reduce_run)(Reduction, const float* input, Index count);
  void (*softmax)(const float* input, Index runs, Index count, float beta, float* output);
  void (*log_softmax)(const float* input, Index count, float* output);
  /// The same in place, for `count` columns of `length` rows that are `stride` apart.
  void (*log_softmax_columns)(float* values, Index length, Index stride, Index count);
  /// Unless it `centres`, the mean stays in, which makes it a root-mean-square norm.
  void (*layer_norm)(const float* input, Index count, bool centres, const float* scale,
                     const float* shift, float epsilon, float* output);
  void (*blend_pixels)(const float* input, const Blend* blends, Index width, Index channels,
                       float* output);
  void (*blend_rows)(const float* first, const float* second, float weight, Index count,
                     float* output);
};

// clang-format off
namespace portable { extern const FloatMicrokernels kFloatMicrokernels; }
namespace neon { extern const FloatMicrokernels kFloatMicrokernels; }
namespace avx2 { extern const FloatMicrokernels kFloatMicrokernels; }
namespace avx512 { extern const FloatMicrokernels kFloatMicrokernels; }
// clang-format on

/// The table of the active instruction set, or of a narrower one if it has over `most_lanes`
/// lanes and the processor has such a set.
const FloatMicrokernels& float_microkernels(Index most_lanes = kMostFloatLanes);

/// The same for either precision.
template <class T>
const BasicFloatMicrokernels<T>& microkernels_for(Index most_lanes = kMostFloatLanes);
template <>
const BasicFloatMicrokernels<float>& microkernels_for<float>(Index most_lanes);
template <>
const BasicFloatMicrokernels<Half>& microkernels_for<Half>(Index most_lanes);

}  // namespace opdock
