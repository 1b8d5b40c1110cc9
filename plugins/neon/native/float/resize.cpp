#include "float/resize.hpp"

#include <utility>

namespace opdock {

void ResizeKernel::configure(const Config& config) {
  input_ = config.input;
  rows_ = config.sampling.blends(0, input_.height, config.height);
  columns_ = config.sampling.blends(1, input_.width, config.width);
  micro_ = &float_microkernels();
  const ImageShape output = config.output();
  inputs_ = {input_.extent<float>()};
  output_ = output.extent<float>();
  workload_.window = {{0, output.rows()}};
  workload_.cycles = 4.0 * output.size() / micro_->lanes;
  line_size_ = output.row_size();
  workload_.workspace_bytes = 2 * line_bytes();
  workload_.row_wise = true;
}

Blend ResizeKernel::row_blend(Index row) const {
  const Blend& blend = rows_[row % length(rows_)];
  const Index top = row / length(rows_) * input_.height;
  return {top + blend.first, top + blend.second, blend.weight};
}

Range ResizeKernel::input_rows(Index, Range output_rows) const {
  Range rows;
  for (Index row = output_rows.begin; row < output_rows.end; ++row) {
    const Blend blend = row_blend(row);
    rows = rows.hull({blend.first, blend.second + 1});
  }
  return rows;
}

void ResizeKernel::blend_pixels(const float* input, float* line) const {
  micro_->blend_pixels(input, columns_.data(), length(columns_), input_.channels, line);
}

void ResizeKernel::resize_row(const Operands& operands, Index row, const ThreadInfo&,
                              float* line) const {
  blend_pixels(operands.input<float>() + row * input_.row_size(), line);
}

void ResizeKernel::blend_lines(const float* upper, const float* lower, float weight,
                               const Operands& operands, Index row) const {
  micro_->blend_rows(upper, lower, weight, line_size_, operands.output<float>() + row * line_size_);
}

void ResizeKernel::run(const Operands& operands, const Window& window,
                       const ThreadInfo& thread) const {
  struct Line {
    float* data;
    Index row;
  };
  Line upper{thread.workspace_as<float>(), -1};
  Line lower{upper.data + line_bytes() / bytes_of<float>(1), -1};
  const auto fill = [&](Line& line, Index row) {
    if (line.row == row) return;
    line.row = row;
    resize_row(operands, row, thread, line.data);
  };
  for (Index row = window.rows.begin; row < window.rows.end; ++row) {
    const Blend blend = row_blend(row);
    if (lower.row == blend.first) std::swap(upper, lower);
    fill(upper, blend.first);
    fill(lower, blend.second);
    blend_lines(upper.data, lower.data, blend.weight, operands, row);
  }
}

}  // namespace opdock
