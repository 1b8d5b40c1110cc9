#include "float/matmul.hpp"

#include <algorithm>

#include "float/subnormals.hpp"

namespace opdock {
namespace {

constexpr Index kMostThinRows = 3;

}  // namespace

Status MatMulKernel::validate(const Config& config) {
  const auto& [rows, depth, columns, transpose_b, a_batch, b_batch] = config;
  return MatrixBatch::validate(a_batch, b_batch, rows, depth, columns);
}

void MatMulKernel::configure(Config config) {
  config_ = std::move(config);
  const auto& [rows, depth, columns, transpose_b, a_batch, b_batch] = config_;
  batch_ = MatrixBatch(a_batch, b_batch);
  micro_ = &float_microkernels(gemm_lanes(columns, 1));
  panels_ = cut_into_panels(columns, *micro_);
  is_thin_ = rows <= kMostThinRows;
  if (!is_thin_) {
    depth_ = DepthOrder({0}, depth, *micro_);
    row_offsets_ = evenly_spaced(rows, depth);
    zero_bias_.resize(columns + kMostFloatLanes);
    workload_.workspace_bytes =
        bytes_of<float>(depth * micro_->widest_panel_vectors * micro_->lanes);
  }

  const ImageShape output{batch_.count(), rows, 1, columns};
  inputs_ = {ImageShape{product(a_batch), rows, 1, depth}.extent<float>(),
             ImageShape{product(b_batch), depth, 1, columns}.extent<float>()};
  output_ = output.extent<float>();
  workload_.window = {{0, output.rows()}, {0, length(panels_)}};
  // Reading the second input costs about as much as four rows.
  workload_.cycles = 0.5 * output.batch * (rows + 4) * columns * depth / micro_->lanes;
  workload_.split_columns = output.batch == 1;  // so that no panel is packed twice
}

void MatMulKernel::run(const Operands& operands, const Window& window,
                       const ThreadInfo& thread) const {
  [[maybe_unused]] const FlushedSubnormals flushed;
  const Index depth = config_.depth, columns = config_.columns;
  const Range panels = window.columns;
  const Range channels{panels_[panels.begin].begin, panels_[panels.end - 1].end};
  for_each_image(window.rows, config_.rows, [&](Index index, Range rows) {
    const Index a_row = batch_.a_matrix(index) * config_.rows + rows.begin;
    const float* a = operands.input<float>(0) + a_row * depth;
    const float* b = operands.input<float>(1) + batch_.b_matrix(index) * depth * columns;
    float* output = operands.output<float>() + (index * config_.rows + rows.begin) * columns;
    if (depth == 0) {
      for (Index row = 0; row < rows.size(); ++row) {
        std::fill_n(output + row * columns + channels.begin, channels.size(), 0.0f);
      }
    } else if (is_thin_) {
      multiply_in_place(a, b, rows.size(), channels, output);
    } else {
      multiply_packed(a, b, rows.size(), panels, thread.workspace_as<float>(), output);
    }
  });
}

void MatMulKernel::multiply_in_place(const float* a, const float* b, Index rows, Range columns,
                                     float* output) const {
  const Index depth = config_.depth;
  const bool is_transposed = config_.transpose_b;
  const auto multiply = is_transposed ? micro_->row_times_transposed : micro_->row_times_matrix;
  ThinProduct product{a, b + columns.begin * (is_transposed ? depth : 1),
                      is_transposed ? depth : config_.columns, depth, columns.size()};
  for (Index row = 0; row < rows; ++row, product.row += depth) {
    multiply(product, output + row * config_.columns + columns.begin);
  }
}

void MatMulKernel::multiply_packed(const float* a, const float* b, Index rows, Range panels,
                                   float* packed, float* output) const {
  const GemmInput input{a, row_offsets_.data(), rows, depth_.view()};
  const MatrixView matrix{b, config_.transpose_b ? 1 : config_.columns,
                          config_.transpose_b ? config_.depth : 1};
  FloatOutput target{};
  target.data = output;
  target.pixel_stride = config_.columns;
  target.bias = zero_bias_.data();
  for (Index panel = panels.begin; panel < panels.end; ++panel) {
    const Range channels = panels_[panel];
    pack_panel(matrix, depth_, {channels}, micro_->lanes, packed);
    micro_->gemm(input, {packed, channels.begin, channels.size(), false, packed}, target);
  }
}

}  // namespace opdock
