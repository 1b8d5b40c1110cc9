// Depthwise convolution, a block of neighbouring pixels at a time: each input vector is loaded
// once for all the windows of the block that it falls in.
#pragma once

#include "float/micro/epilogue.hpp"

namespace opdock::OPDOCK_ISA {

using DepthwiseRow = BasicDepthwiseRow<Real>;
using RowPair = BasicRowPair<Real>;

constexpr int kDepthwisePixels = 8;

/// The windows of a block, whose width and stride are known, with no dilation. Within `Margin` of
/// either end, the block has only the input columns whose bits are set in `present`.
template <int Pixels, int Width, int Stride, int Margin>
struct FixedWindows {
  static constexpr int kColumns = (Pixels - 1) * Stride + Width;
  using Sums = Tile<Pixels, 1>;
  Index pixel_stride;
  unsigned present;

  /// A row of the filters.
  struct Taps {
    Floats taps[Width];

    OPDOCK_INLINE explicit Taps(const Real* weights) {
      OPDOCK_UNROLL
      for (int tap = 0; tap < Width; ++tap) taps[tap] = load(weights + tap * kLanes);
    }

    OPDOCK_INLINE void add(int column, Floats value, Sums& tile) const {
      OPDOCK_UNROLL
      for (int tap = 0; tap < Width; ++tap) {
        const int start = column - tap;
        if (start < 0 || start % Stride != 0 || start / Stride >= Pixels) continue;
        add_product(tile.sums[start / Stride][0], value, taps[tap]);
      }
    }
  };

  /// Calls `visit(column, value)` along a row of the input.
  template <class Visit>
  OPDOCK_INLINE void for_each_column(const Real* input, Visit visit) const {
    Strider columns(input, pixel_stride);
    OPDOCK_UNROLL
    for (int column = 0; column < kColumns; ++column) {
      const Real* source = columns.at(column);
      const bool is_marginal = column < Margin || column >= kColumns - Margin;
      if (!is_marginal || (present >> column & 1) != 0) visit(column, load(source));
    }
  }

  OPDOCK_INLINE const Real* add_row(const Real* input, const Real* weights, Sums& tile) const {
    const Taps taps(weights);
    for_each_column(input, [&](int column, Floats value) { taps.add(column, value, tile); });
    return weights + Width * kLanes;
  }
};

/// Any other windows.
struct AnyWindows {
  using Sums = Tile<kDepthwisePixels, 1>;
  const DepthwiseRow& row;
  Index first_column;

  OPDOCK_INLINE const Real* add_row(const Real* input, const Real* weights, Sums& tile) const {
    for (Index tap = 0; tap < row.kernel_width; ++tap, weights += kLanes) {
      tile.for_each([&](Floats& sum, int pixel, int) {
        const Index offset = pixel * row.stride + tap * row.dilation;
        if (first_column + offset < 0 || first_column + offset >= row.input_width) return;
        sum = multiply_add(load(input + offset * row.pixel_stride), load(weights), sum);
      });
    }
    return weights;
  }
};

/// All channels of the `pixels` outputs from `x` on.
template <class Windows>
OPDOCK_INLINE void depthwise_block(const DepthwiseRow row, const Windows& windows, Index x,
                                   Index pixels, const FloatOutput& output) {
  const Real* corner = row.input + (row.first_column + x * row.stride) * row.pixel_stride;
  const Real* block = row.weights;
  for (Index next = row.first_channel; next < row.end_channel; next += kLanes) {
    const Index channel = lesser(next, row.end_channel - kLanes);
    typename Windows::Sums tile;
    tile.start(output.bias + channel);
    const Real* input = corner + channel;
    const Real* weights = block;
    for (Index rows = row.rows; rows > 0; --rows, input += row.row_stride) {
      weights = windows.add_row(input, weights, tile);
    }
    tile.finish(output, x, pixels, channel, kLanes);
    block += row.block_stride;
  }
}

/// A bit for each of the `count` input columns of the block at `x` that is not padding.
OPDOCK_INLINE unsigned columns_present(const DepthwiseRow& row, Index x, Index count) {
  const Index first = row.first_column + x * row.stride;
  const Index begin = clamped(-first, 0, count);
  return (1U << clamped(row.input_width - first, begin, count)) - (1U << begin);
}

/// For a row with any padding. The last block may be partial.
template <int Width, int Stride>
OPDOCK_NOINLINE OPDOCK_FLATTEN void depthwise_fixed(const DepthwiseRow& row,
                                                    const FloatOutput& output) {
  using Inner = FixedWindows<kDepthwisePixels, Width, Stride, 0>;
  using Edge = FixedWindows<kDepthwisePixels, Width, Stride, Inner::kColumns>;
  for (Index x = 0; x < row.output_width; x += kDepthwisePixels) {
    const Index pixels = lesser(row.output_width - x, kDepthwisePixels);
    const unsigned present = columns_present(row, x, (pixels - 1) * Stride + Width);
    if (present == (1U << Inner::kColumns) - 1) {
      depthwise_block(row, Inner{row.pixel_stride, 0}, x, kDepthwisePixels, output);
    } else {
      depthwise_block(row, Edge{row.pixel_stride, present}, x, pixels, output);
    }
  }
}

/// For windows of three columns, with at most one of padding at each end of the row. Most
/// networks have no others, and small images are all edge, so these have whole blocks of each size.
template <int Pixels, int Stride>
OPDOCK_NOINLINE OPDOCK_FLATTEN void depthwise_of_three(const DepthwiseRow& row, Index x,
                                                       const FloatOutput& output) {
  using Windows = FixedWindows<Pixels, 3, Stride, 1>;
  for (const Index end = x + in_tiles_of(Pixels, row.output_width - x); x < end; x += Pixels) {
    const Windows windows{row.pixel_stride, columns_present(row, x, Windows::kColumns)};
    depthwise_block(row, windows, x, Pixels, output);
  }
  if constexpr (Pixels > 1) {
    if (x < row.output_width) depthwise_of_three<Pixels - 1, Stride>(row, x, output);
  }
}

/// Two rows of 3x3 windows, which share two of their four input rows. That spares a third of the
/// loads, most of which would come from the second-level cache.
template <int Pixels = kDepthwisePixels>
OPDOCK_NOINLINE OPDOCK_FLATTEN void depthwise_two_rows(const DepthwiseRow& arguments, Index x,
                                                       const RowPair& pair) {
  using Windows = FixedWindows<Pixels, 3, 1, 1>;
  using Taps = typename Windows::Taps;
  const DepthwiseRow row = arguments;
  const bool has_first = pair.has_first_row, has_last = pair.has_last_row;
  for (const Index end = x + in_tiles_of(Pixels, row.output_width - x); x < end; x += Pixels) {
    const Windows windows{row.pixel_stride, columns_present(row, x, Windows::kColumns)};
    const Real* corner = row.input + (row.first_column + x) * row.pixel_stride;
    const Real* weights = row.weights;
    for (Index next = row.first_channel; next < row.end_channel; next += kLanes) {
      const Index channel = lesser(next, row.end_channel - kLanes);
      typename Windows::Sums upper, lower;
      upper.start(pair.upper.bias + channel);
      lower.start(pair.lower.bias + channel);
      const Real* input = corner + channel;
      const Taps top(weights), middle(weights + 3 * kLanes), bottom(weights + 6 * kLanes);
      if (has_first) {
        windows.for_each_column(input - row.row_stride,
                                [&](int column, Floats value) { top.add(column, value, upper); });
      }
      windows.for_each_column(input, [&](int column, Floats value) {
        middle.add(column, value, upper);
        top.add(column, value, lower);
      });
      input = stepped(input, row.row_stride);
      windows.for_each_column(input, [&](int column, Floats value) {
        bottom.add(column, value, upper);
        middle.add(column, value, lower);
      });
      if (has_last) {
        windows.for_each_column(stepped(input, row.row_stride), [&](int column, Floats value) {
          bottom.add(column, value, lower);
        });
      }
      upper.finish(pair.upper, x, Pixels, channel, kLanes);
      lower.finish(pair.lower, x, Pixels, channel, kLanes);
      weights += 9 * kLanes;
    }
  }
  if constexpr (Pixels > RowPair::kLeastWidth) {
    if (x < row.output_width) depthwise_two_rows<Pixels - 1>(arguments, x, pair);
  }
}

OPDOCK_NOINLINE OPDOCK_FLATTEN inline void depthwise_any(const DepthwiseRow& row,
                                                         const FloatOutput& output) {
  for (Index x = 0; x < row.output_width; x += kDepthwisePixels) {
    const Index pixels = lesser(row.output_width - x, kDepthwisePixels);
    depthwise_block(row, AnyWindows{row, row.first_column + x * row.stride}, x, pixels, output);
  }
}

inline void depthwise(const DepthwiseRow& row, const FloatOutput& output) {
  const auto is = [&](Index width, Index stride) {
    return row.kernel_width == width && row.stride == stride && row.dilation == 1;
  };
  if (row.is_thinly_padded) {
    if (is(3, 1)) return depthwise_of_three<kDepthwisePixels, 1>(row, 0, output);
    if (is(3, 2)) return depthwise_of_three<kDepthwisePixels, 2>(row, 0, output);
  }
  if (is(3, 1)) return depthwise_fixed<3, 1>(row, output);
  if (is(5, 1)) return depthwise_fixed<5, 1>(row, output);
  if (is(5, 2)) return depthwise_fixed<5, 2>(row, output);
  if (is(7, 1)) return depthwise_fixed<7, 1>(row, output);
  depthwise_any(row, output);
}

}  // namespace opdock::OPDOCK_ISA
