#include "attention/rope.hpp"

#include <algorithm>

namespace opdock {

Status RopeKernel::validate(const Config& config) {
  const auto& [shape, table_shape, interleaved] = config;
  OPDOCK_CHECK(validate_sizes(shape));
  OPDOCK_CHECK(validate_sizes(table_shape));
  OPDOCK_REQUIRE(!shape.empty() && shape.size() == table_shape.size(),
                 "the tables must have the input's rank");
  OPDOCK_REQUIRE(table_shape.back() % 2 == 0 && table_shape.back() <= shape.back(),
                 "the tables do not fit the channels");
  for (Index axis = 0; axis + 1 < length(shape); ++axis) {
    OPDOCK_REQUIRE(table_shape[axis] == 1 || table_shape[axis] == shape[axis],
                   "the tables do not broadcast to the input");
  }
  return {};
}

void RopeKernel::configure(Config config) {
  config_ = std::move(config);
  micro_ = &attention_microkernels();
  const Index channels = config_.shape.back();
  const ImageShape runs{1, product(config_.shape) / channels, 1, channels};
  const Extent table = ImageShape{1, 1, 1, product(config_.table_shape)}.extent<float>();
  output_ = runs.extent<float>();
  inputs_ = {output_, table, table};
  workload_.window = {{0, runs.rows()}};
  workload_.cycles = 30.0 * runs.rows() + 2.0 * runs.size() / micro_->lanes;
}

Index RopeKernel::table_offset(Index row) const {
  Index offset = 0, stride = config_.table_shape.back();
  for (Index axis = length(config_.shape) - 2; axis >= 0; row /= config_.shape[axis--]) {
    offset += row % config_.table_shape[axis] * stride;
    stride *= config_.table_shape[axis];
  }
  return offset;
}

void RopeKernel::run(const Operands& operands, const Window& window, const ThreadInfo&) const {
  const Index channels = config_.shape.back(), turned = config_.table_shape.back();
  for (Index row = window.rows.begin; row < window.rows.end; ++row) {
    const float* input = operands.input<float>() + row * channels;
    float* output = operands.output<float>() + row * channels;
    const Index offset = table_offset(row);
    micro_->rotate(input, operands.input<float>(1) + offset, operands.input<float>(2) + offset,
                   turned, config_.interleaved, output);
    std::copy(input + turned, input + channels, output + turned);
  }
}

}  // namespace opdock
