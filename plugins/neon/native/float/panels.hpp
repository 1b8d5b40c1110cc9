// How the two sides of a matrix product are laid out for its micro-kernel.
#pragma once

#include <vector>

#include "core/panels.hpp"
#include "float/microkernels.hpp"

namespace opdock {

/// With shorter runs, adding up the pairs of a paired panel at the end costs more than it saves.
constexpr Index kShortestPairedRun = 6;

/// The most lanes for a product with so many output channels. Unless they fill it in pairs, half a
/// vector of them runs better on vectors of half the width.
inline Index gemm_lanes(Index channels, Index run_length) {
  return channels <= (run_length < kShortestPairedRun ? 8 : 4) ? 8 : kMostFloatLanes;
}

/// 0, step, 2 * step and so on.
std::vector<Index> evenly_spaced(Index count, Index step);

/// The order in which a product takes the values of a pixel: first the whole strides of every run
/// of memory, and then what each run has left over, one value at a time.
class DepthOrder {
 public:
  DepthOrder() = default;
  DepthOrder(const std::vector<Index>& run_starts, Index run_length, const GemmTiling& micro);

  GemmDepth view() const {
    return {offsets_.data(), offsets_.data() + strides_, offsets_.data() + offsets_.size()};
  }

  /// The number of values, if they are taken as they lie from offset 0 on; else 0.
  Index sequential_depth() const { return sequential_depth_; }

  /// Calls `visit(offset, count)` for each stride and each single value.
  template <class Visit>
  void for_each(Visit visit) const {
    for (Index at = 0; at < length(offsets_); ++at) {
      visit(offsets_[at], at < strides_ ? stride_depth_ : 1);
    }
  }

 private:
  std::vector<Index> offsets_;
  Index strides_ = 0;
  Index stride_depth_ = 1;
  Index sequential_depth_ = 0;
};

/// Some neighbouring output channels, and the form of their weights: see GemmPanel.
struct PanelCut {
  Range channels;
  bool paired = false;

  /// The elements in one row of weights.
  Index width(Index lanes) const { return round_up(channels.size() * (paired ? 2 : 1), lanes); }
  Index size(const DepthOrder& order, Index lanes) const;
};

/// Cuts output channels into panels, and pairs those that would leave half a vector empty or
/// be a single one of the widest.
std::vector<PanelCut> cut_with_pairs(Index channels, Index run_length, const GemmTiling& micro);

/// A matrix whose element (k, channel) is at `data[k * depth_stride + channel * channel_stride]`.
struct MatrixView {
  const float* data;
  Index depth_stride;
  Index channel_stride;
  /// Whether it lies outside the cache, as the weights of a file do.
  bool is_cold = false;
};

/// Writes a panel of `matrix`, whose values of k are `order`'s offsets. Spare lanes are zero.
void pack_panel(const MatrixView& matrix, const DepthOrder& order, PanelCut cut, Index lanes,
                float* panel);
void pack_panel(const MatrixView& matrix, const DepthOrder& order, PanelCut cut, Index lanes,
                Half* panel);

}  // namespace opdock
