#include "movement/remappings.hpp"

#include <numeric>

#include "movement/remap.hpp"

namespace opdock {
namespace {

using Mode = PadKernel::Mode;
constexpr Index kFilled = RemapKernel::kFilled;

/// A last axis of this length is better copied in runs than filled pixel by pixel.
constexpr Index kLongAxisBytes = 512;

Index wrapped(Index position, Index period) { return (position % period + period) % period; }

/// What a position before or after an axis of `size` is copied from.
Index source_outside(Index position, Index size, Mode mode) {
  if (mode == Mode::constant) return kFilled;
  if (mode == Mode::edge || size == 1) return clamped(position, 0, size - 1);
  if (mode == Mode::wrap) return wrapped(position, size);
  const Index repeated_edges = mode == Mode::symmetric ? 1 : 0;
  const Index period = 2 * (size - 1 + repeated_edges), phase = wrapped(position, period);
  return phase < size ? phase : period - phase - repeated_edges;
}

/// For each position in the padded `axes`, the position that it is copied from.
std::vector<Index> sources(const PadKernel::Config& config, Range axes) {
  std::vector<Index> table{0};
  for (Index axis = axes.begin; axis < axes.end; ++axis) {
    const Index size = config.shape[axis], end = size + config.after[axis];
    std::vector<Index> longer;
    longer.reserve(length(table) * (config.before[axis] + end));
    for (const Index outer : table) {
      for (Index at = -config.before[axis]; at < end; ++at) {
        const Index inner = at >= 0 && at < size ? at : source_outside(at, size, config.mode);
        longer.push_back(outer == kFilled || inner == kFilled ? kFilled : outer * size + inner);
      }
    }
    table = std::move(longer);
  }
  return table;
}

void insert_axis(PadKernel::Config& config, Index axis) {
  config.shape.insert(config.shape.begin() + axis, 1);
  config.before.insert(config.before.begin() + axis, 0);
  config.after.insert(config.after.begin() + axis, 0);
}

}  // namespace

Status PadKernel::validate(const Config& config) {
  const auto& [shape, before, after, mode, fill] = config;
  OPDOCK_CHECK(validate_element_size(length(fill)));
  OPDOCK_REQUIRE(before.size() == shape.size() && after.size() == shape.size(),
                 "each axis needs its pads");
  std::vector<Index> padded;
  for (Index axis = 0; axis < length(shape); ++axis) {
    for (const Index size : {shape[axis], before[axis], after[axis]}) {
      OPDOCK_CHECK(validate_counts({size}));
    }
    OPDOCK_REQUIRE(shape[axis] > 0 || mode == Mode::constant, "there is nothing to pad with");
    padded.push_back(before[axis] + shape[axis] + after[axis]);
  }
  return validate_sizes(padded);
}

void PadKernel::configure(Config config) {
  // The last axes are taken as an image's height, width and channels. Channels are only ever
  // filled, pixel by pixel. For anything more, they become the width.
  while (length(config.shape) < 3) insert_axis(config, 0);
  const Index channels = config.shape.back();
  const bool only_fills = config.mode == Mode::constant && channels > 0 &&
                          channels * length(config.fill) < kLongAxisBytes;
  if (config.before.back() + config.after.back() > 0 && !only_fills) {
    insert_axis(config, length(config.shape));
  }
  const auto& [shape, before, after, mode, fill] = config;
  const Index width = length(shape) - 2;
  const Index height = product({shape.begin(), shape.begin() + width});
  choose<RemapKernel>({{1, height, shape[width], shape.back()},
                       sources(config, {0, width}),
                       sources(config, {width, width + 1}),
                       before.back(),
                       after.back(),
                       fill});
}

Status ResizeNearestKernel::validate(const Config& config) {
  OPDOCK_CHECK(validate_element_size(config.element_size));
  return Resizing{config.input, config.height, config.width, config.sampling}.validate();
}

void ResizeNearestKernel::configure(const Config& config) {
  const auto& [element_size, input, height, width, sampling] = config;
  std::vector<Index> rows = sampling.nearest(0, input.height, height);
  for (Index row = height; row < input.batch * height; ++row) {
    rows.push_back(rows[row - height] + input.height);
  }
  choose<RemapKernel>({input, std::move(rows), sampling.nearest(1, input.width, width), 0, 0,
                       std::string(element_size, 0)});
}

Status RepeatBytesKernel::validate(const Config& config) {
  const auto& [batch, height, width, channels] = config.input;
  return validate_sizes({batch, height, width, channels, config.times});
}

void RepeatBytesKernel::configure(const Config& config) {
  const auto& [input, times] = config;
  std::vector<Index> rows(input.rows()), columns;
  std::iota(rows.begin(), rows.end(), 0);
  for (Index byte = 0; byte < input.row_size(); ++byte) columns.insert(columns.end(), times, byte);
  choose<RemapKernel>({{1, input.rows(), input.row_size(), 1},
                       std::move(rows),
                       std::move(columns),
                       0,
                       0,
                       std::string(1, 0)});
}

}  // namespace opdock
