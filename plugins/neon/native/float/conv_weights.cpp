#include "float/conv_weights.hpp"

namespace opdock {
namespace {

Status validate(const Filters& filters, Index groups) {
  OPDOCK_CHECK(filters.shape.validate());
  OPDOCK_REQUIRE(groups >= 1 && filters.shape.batch % groups == 0,
                 "the groups do not divide the output channels");
  return {};
}

}  // namespace

template <class T>
BasicConvWeights<T>::BasicConvWeights(const Filters& filters, Index groups, bool dilated)
    : shape_(filters.shape),
      groups_(groups),
      runs_in_row_(groups > 1 || dilated ? shape_.width : 1) {
  validate(filters, groups).throw_if_error();
  const Index group_channels = shape_.batch / groups;
  const Index depth = shape_.height * shape_.row_size();
  micro_ = &microkernels_for<T>(gemm_lanes(group_channels, run_length()));

  Index size = 0;
  const DepthOrder order(evenly_spaced(depth / run_length(), run_length()), run_length(), *micro_);
  const std::vector<PanelCut> cuts = cut_with_pairs(group_channels, run_length(), *micro_);
  for (Index group = 0; group < groups; ++group) {
    const Index first = group * group_channels;
    for (PanelCut cut : cuts) {
      cut.channels = {first + cut.channels.begin, first + cut.channels.end};
      panels_.push_back({cut, group * shape_.channels, size});
      size += cut.size(order, micro_->lanes);
    }
  }
  packed_.resize(size);
  const MatrixView matrix{filters.data, 1, depth, /*is_cold=*/true};
  for (const Panel& panel : panels_) {
    pack_panel(matrix, order, panel, micro_->lanes, packed_.data() + panel.offset);
  }
}

template <class T>
BasicGemmPanel<T> BasicConvWeights<T>::gemm_panel(Index index, Index next) const {
  const Range channels = panels_[index].channels;
  const T* weights = packed_.data() + panels_[index].offset;
  const T* upcoming = next < length(panels_) ? packed_.data() + panels_[next].offset : weights;
  return {weights, channels.begin, channels.size(), panels_[index].paired, upcoming};
}

template class BasicConvWeights<float>;
template class BasicConvWeights<Half>;

}  // namespace opdock
