#include "quantized_conv/dynamic.hpp"

#include <algorithm>
#include <cmath>

#include "quantized_conv/requantization.hpp"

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
  OPDOCK_CHECK(ImplicitGemm::validate(config.weights.get(), config.geometry));
  const Index channels = config.geometry.output.channels;
  OPDOCK_REQUIRE(length(config.scales) == channels && length(config.bias) == channels,
                 "the scales or the bias do not fit the channels");
  return {};
}

void DynamicProductKernel::configure(Config config) {
  config_ = std::move(config);
  const ImageShape &input = config_.geometry.input, &output = config_.geometry.output;
  const Extent extremes = ImageShape{1, 1, 1, input.batch}.extent<float>();
  inputs_ = {input.extent<float>(), extremes, extremes};
  output_ = output.extent<float>();

  // Quantizing a row again costs more than copying it again.
  constexpr Index kLeastBand = 4;
  gemm_ = ImplicitGemm(*config_.weights, config_.geometry, kLeastBand);
  workload_ = gemm_.workload();
  product_bytes_ = round_up(workload_.workspace_bytes, kCacheLine);
  workload_.workspace_bytes =
      product_bytes_ + 2 * bytes_of<float>(output.channels + kMostFloatLanes);
}

void DynamicProductKernel::stage(const float* reals, Index count, const Encoding& encoding,
                                 std::uint8_t* target) const {
  constexpr Index kPieceValues = 2048;
  const QuantizedConvMicrokernels& micro = config_.weights->micro();
  alignas(kCacheLine) std::uint8_t stored[kPieceValues];
  for_each_piece({0, count}, kPieceValues, [&](Range piece) {
    if (reals != nullptr) {
      conversions_->quantize(reals + piece.begin, piece.size(), encoding, stored);
    } else {
      std::fill_n(stored, piece.size(), stored_zero(encoding));
    }
    micro.stage(stored, piece.size(), staging_flip(encoding, micro), target);
    target += piece.size() * micro.value_bytes;
  });
}

void DynamicProductKernel::run(const Operands& operands, const Window& window,
                               const ThreadInfo& thread) const {
  const ImageShape& output = config_.geometry.output;
  const Index lanes = output.channels + kMostFloatLanes;
  auto* staged = thread.workspace_as<std::uint8_t>();
  auto* starts = reinterpret_cast<std::int32_t*>(staged + product_bytes_);
  auto* multipliers = reinterpret_cast<float*>(starts + lanes);
  const float* scales = config_.scales.data();
  const Range channels = config_.weights->channels_of(window.columns);

  ProductOutput sums{};
  sums.type = ProductOutput::Type::floats;
  sums.data = operands.output<std::uint8_t>();
  sums.pixel_stride = bytes_of<float>(output.channels);
  sums.starts = starts;
  sums.multipliers = multipliers;
  sums.biases = config_.bias.data();
  sums.low = config_.low;
  sums.high = config_.high;

  for_each_image(window.rows, output.height, [&](Index image, Range rows) {
    const Encoding encoding =
        spanning(operands.input<float>(1)[image], operands.input<float>(2)[image]);
    for (Index lane = channels.begin; lane < channels.end + kMostFloatLanes; ++lane) {
      starts[lane] = 0;
      multipliers[lane] = encoding.scale * scales[lane];
    }
    subtract_zero_point(*config_.weights, encoding, channels, starts);

    const Index top = image * output.height;
    gemm_.run(
        {{top + rows.begin, top + rows.end}, window.columns}, staged, sums,
        [&](Index first, Index count, std::uint8_t* target) {
          stage(operands.input<float>() + first, count, encoding, target);
        },
        [&](Index count, std::uint8_t* target) { stage(nullptr, count, encoding, target); });
  });
}

}  // namespace opdock
