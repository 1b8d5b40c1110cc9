#include "quantized/dynamic.hpp"

#include <algorithm>
#include <cmath>

#include "quantized/requantization.hpp"

namespace opdock {
namespace {

/// The encoding that spans the values and zero, as ONNX's DynamicQuantizeLinear defines it.
Encoding spanning(float least, float greatest) {
  const float low = std::min(least, 0.0f), high = std::max(greatest, 0.0f);
  const float scale = high == low ? 1 : (high - low) / UINT8_MAX;
  const float zero_point = std::fmin(std::fmax(std::nearbyint(-low / scale), 0.0f), UINT8_MAX);
  return make_encoding(scale, static_cast<int>(zero_point), false, 0, UINT8_MAX);
}

}  // namespace

Status DynamicProductKernel::validate(const Config& config) {
  OPDOCK_REQUIRE(config.weights != nullptr, "a product needs weights");
  const ImageShape& shape = config.weights->shape();
  OPDOCK_REQUIRE(shape.height == 1 && shape.width == 1 && config.weights->groups() == 1,
                 "the weights are not a matrix");
  OPDOCK_REQUIRE(length(config.scales) == shape.batch && length(config.bias) == shape.batch,
                 "the scales or the bias do not fit the channels");
  return validate_sizes({config.rows, greater(shape.batch, shape.channels)});
}

void DynamicProductKernel::configure(Config config) {
  config_ = std::move(config);
  const QuantizedConvWeights& weights = *config_.weights;
  const Index depth = weights.shape().channels, channels = weights.shape().batch;
  const Geometry geometry{{1, config_.rows, 1, depth}, {1, config_.rows, 1, channels}, {}, {}};
  const Extent one_value = ImageShape{}.extent<float>();
  inputs_ = {geometry.input.extent<float>(), one_value, one_value};
  output_ = geometry.output.extent<float>();
  config_.scales.resize(channels + kMostFloatLanes);
  config_.bias.resize(channels + kMostFloatLanes);

  block_rows_ = lesser(DenseProduct::block_pixels(weights, depth), config_.rows);
  product_ = {weights, geometry, depth, block_rows_ * depth, block_rows_};
  workload_ = product_.workload(geometry.output);
  product_bytes_ = round_up(workload_.workspace_bytes, kCacheLine);
  workload_.workspace_bytes = product_bytes_ + 2 * bytes_of<float>(length(config_.bias)) + depth;
}

void DynamicProductKernel::run(const Operands& operands, const Window& window,
                               const ThreadInfo& thread) const {
  const QuantizedConvWeights& weights = *config_.weights;
  const QuantizedMicrokernels& micro = weights.micro();
  const Index depth = weights.shape().channels, lanes = length(config_.scales);
  auto* staged = thread.workspace_as<std::uint8_t>();
  auto* starts = reinterpret_cast<std::int32_t*>(staged + product_bytes_);
  auto* multipliers = reinterpret_cast<float*>(starts + lanes);
  auto* quantized_row = reinterpret_cast<std::uint8_t*>(multipliers + lanes);

  const Encoding encoding = spanning(*operands.input<float>(1), *operands.input<float>(2));
  std::fill_n(starts, lanes, 0);
  subtract_zero_point(weights, encoding, starts);
  for (Index lane = 0; lane < lanes; ++lane)
    multipliers[lane] = encoding.scale * config_.scales[lane];

  for_each_piece(window.rows, block_rows_, [&](Range rows) {
    for (Index row = 0; row < rows.size(); ++row) {
      const float* reals = operands.input<float>() + (rows.begin + row) * depth;
      micro.quantize(reals, depth, encoding, quantized_row);
      micro.stage(quantized_row, depth, staging_flip(encoding, micro),
                  staged + row * depth * micro.value_bytes);
    }
    const ProductOutput output{ProductOutput::Type::floats,
                               operands.output<std::uint8_t>() + rows.begin * output_.row_bytes,
                               output_.row_bytes,
                               starts,
                               multipliers,
                               {},
                               config_.bias.data(),
                               config_.low,
                               config_.high};
    product_.run(staged, staged, rows.size(), window.columns, rows.begin == 0, output);
  });
}

}  // namespace opdock
