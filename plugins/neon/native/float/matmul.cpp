#include "float/matmul.hpp"

#include <algorithm>

#include "core/broadcast.hpp"
#include "float/subnormals.hpp"

namespace opdock {

Status MatMulKernel::validate(const Config& config) {
  const auto& [rows, depth, columns, transpose_b, a_batch, b_batch] = config;
  const std::vector<Index> batch = broadcast_shape(a_batch, b_batch);
  OPDOCK_CHECK(validate_broadcast(a_batch, batch));
  OPDOCK_CHECK(validate_broadcast(b_batch, batch));
  OPDOCK_CHECK(validate_sizes(batch));
  OPDOCK_CHECK(validate_sizes({product(batch), rows, columns}));
  return validate_counts({product(batch), greater(rows, columns), depth});
}

void MatMulKernel::configure(Config config) {
  config_ = std::move(config);
  const auto& [rows, depth, columns, transpose_b, a_batch, b_batch] = config_;
  const std::vector<Index> batch = broadcast_shape(a_batch, b_batch);
  a_view_ = merged_axes(batch, broadcast_strides(a_batch), 1);
  b_view_ = merged_axes(batch, broadcast_strides(b_batch), 1);
  micro_ = &gemm_microkernels(columns);
  panels_ = cut_into_panels(columns, *micro_);
  depth_ = DepthOrder({0}, depth, *micro_);
  row_offsets_ = evenly_spaced(rows, depth);
  zero_bias_.resize(columns + kMostFloatLanes);

  const ImageShape output{product(batch), rows, 1, columns};
  inputs_ = {ImageShape{product(a_batch), rows, 1, depth}.extent<float>(),
             ImageShape{product(b_batch), depth, 1, columns}.extent<float>()};
  output_ = output.extent<float>();
  workload_.window = {{0, output.rows()}, {0, length(panels_)}};
  workload_.cycles = 0.5 * output.size() * depth / micro_->lanes;
  workload_.workspace_bytes = bytes_of<float>(depth * micro_->widest_panel_vectors * micro_->lanes);
  workload_.split_columns = output.batch == 1;  // so that no panel is packed twice
}

void MatMulKernel::run(const Operands& operands, const Window& window,
                       const ThreadInfo& thread) const {
  [[maybe_unused]] const FlushedSubnormals flushed;
  const Index depth = config_.depth, columns = config_.columns;
  float* packed = thread.workspace_as<float>();
  for_each_image(window.rows, config_.rows, [&](Index index, Range rows) {
    const Index a_row = offsets_at(a_view_, index).source * config_.rows + rows.begin;
    const GemmInput a{operands.input<float>(0) + a_row * depth, row_offsets_.data(), rows.size(),
                      depth_.view()};
    const MatrixView b{
        operands.input<float>(1) + offsets_at(b_view_, index).source * depth * columns,
        config_.transpose_b ? 1 : columns, config_.transpose_b ? depth : 1};
    FloatOutput output{};
    output.data = operands.output<float>() + (index * config_.rows + rows.begin) * columns;
    output.pixel_stride = columns;
    output.bias = zero_bias_.data();
    for (Index panel = window.columns.begin; panel < window.columns.end; ++panel) {
      const Range channels = panels_[panel];
      if (depth == 0) {
        for (Index row = 0; row < rows.size(); ++row) {
          std::fill_n(output.data + row * columns + channels.begin, channels.size(), 0.0f);
        }
        continue;
      }
      pack_panel(b, depth_, {channels}, micro_->lanes, packed);
      micro_->gemm(a, {packed, channels.begin, channels.size(), false, packed}, output);
    }
  });
}

}  // namespace opdock
