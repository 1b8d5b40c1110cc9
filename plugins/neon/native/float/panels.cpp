#include "float/panels.hpp"

#include <algorithm>

#include "half/microkernels.hpp"
#include "movement/microkernels.hpp"

namespace opdock {
namespace {

constexpr Index kFetchedDepth = 32;

/// Packs channels whose values lie side by side, with the register transposes.
void transpose_panel(const MatrixView& matrix, const float* corner, Index channels, Index depth,
                     Index width, float* panel) {
  if (channels < width) std::fill_n(panel, depth * width, 0.0f);
  // The processor does not follow a stream for each channel, so each block fetches the next.
  const Index block = matrix.is_cold ? kFetchedDepth : depth;
  for (Index at = 0; at < depth; at += block) {
    transpose_floats(movement_microkernels(), corner + at, matrix.channel_stride, channels,
                     lesser(block, depth - at), panel + at * width, width, at + block < depth);
  }
}

}  // namespace

std::vector<Index> evenly_spaced(Index count, Index step) {
  std::vector<Index> offsets(count);
  for (Index at = 0; at < count; ++at) offsets[at] = at * step;
  return offsets;
}

DepthOrder::DepthOrder(const std::vector<Index>& run_starts, Index run_length,
                       const GemmTiling& micro)
    : stride_depth_(micro.stride_depth) {
  const Index whole = run_length - run_length % stride_depth_;
  for (const Index start : run_starts) {
    for (Index at = 0; at < whole; at += stride_depth_) offsets_.push_back(start + at);
  }
  strides_ = length(offsets_);
  for (const Index start : run_starts) {
    for (Index at = whole; at < run_length; ++at) offsets_.push_back(start + at);
  }
  Index next = 0;
  bool is_sequential = true;
  for_each([&](Index offset, Index count) {
    is_sequential &= offset == next;
    next += count;
  });
  sequential_depth_ = is_sequential ? next : 0;
}

Index PanelCut::size(const DepthOrder& order, Index lanes) const {
  Index rows = 0;
  order.for_each([&](Index, Index count) { rows += paired ? 1 : count; });
  return rows * width(lanes);
}

std::vector<PanelCut> cut_with_pairs(Index channels, Index run_length, const GemmTiling& micro) {
  const bool may_pair = micro.has_pairs && run_length >= kShortestPairedRun;
  const Index halves = divide_up(channels, micro.lanes / 2);
  // A panel of one vector has a load for each multiply-add, and with the widest waits for those.
  const bool is_lone = halves == 2 && micro.lanes == kMostFloatLanes;
  const Index paired_halves =
      may_pair && (halves % 2 == 1 || is_lone) ? lesser(halves, kWidestPairedVectors) : 0;
  const Index plain = lesser((halves - paired_halves) * micro.lanes / 2, channels);

  std::vector<PanelCut> cuts;
  for (const Range cut : cut_into_panels(plain, micro)) cuts.push_back({cut});
  if (plain < channels) cuts.push_back({{plain, channels}, true});
  return cuts;
}

void pack_panel(const MatrixView& matrix, const DepthOrder& order, PanelCut cut, Index lanes,
                float* panel) {
  const Index width = cut.width(lanes), channels = cut.channels.size();
  const Index spacing = cut.paired ? 2 : 1;
  const float* corner = matrix.data + cut.channels.begin * matrix.channel_stride;
  if (matrix.depth_stride == 1 && !cut.paired && order.sequential_depth() > 0) {
    return transpose_panel(matrix, corner, channels, order.sequential_depth(), width, panel);
  }
  const auto copy_row = [&](Index k, float* target) {
    const float* source = corner + k * matrix.depth_stride;
    if (matrix.channel_stride == 1 && spacing == 1) {
      std::copy_n(source, channels, target);
    } else {
      for (Index at = 0; at < channels; ++at)
        target[at * spacing] = source[at * matrix.channel_stride];
    }
  };
  order.for_each([&](Index first, Index count) {
    const Index size = cut.paired ? width : count * width;
    if (size > count * channels) std::fill_n(panel, size, 0.0f);
    for (Index at = 0; at < count; ++at)
      copy_row(first + at, panel + at * (cut.paired ? 1 : width));
    panel += size;
  });
}

void pack_panel(const MatrixView& matrix, const DepthOrder& order, PanelCut cut, Index lanes,
                Half* panel) {
  std::vector<float> wide(cut.size(order, lanes));
  pack_panel(matrix, order, cut, lanes, wide.data());
  half_microkernels().narrow(wide.data(), length(wide), panel);
}

}  // namespace opdock
