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
  const Geometry& geometry = config.geometry;
  OPDOCK_REQUIRE(config.weights != nullptr, "a product needs weights");
  const QuantizedConvWeights& weights = *config.weights;
  const ImageShape& shape = weights.shape();
  OPDOCK_CHECK(geometry.validate(shape, weights.groups()));
  OPDOCK_REQUIRE(geometry.x.dilation == 1 || weights.runs() == geometry.x.size,
                 "the weights were not packed for a dilated window");
  OPDOCK_REQUIRE(length(config.scales) == shape.batch && length(config.bias) == shape.batch,
                 "the scales or the bias do not fit the channels");
  return {};
}

void DynamicProductKernel::configure(Config config) {
  config_ = std::move(config);
  const Geometry& geometry = config_.geometry;
  const auto& [input, output, y, x] = geometry;
  const QuantizedConvWeights& weights = *config_.weights;
  const Extent extremes = ImageShape{1, 1, 1, input.batch}.extent<float>();
  inputs_ = {input.extent<float>(), extremes, extremes};
  output_ = output.extent<float>();
  config_.scales.resize(output.channels + kMostFloatLanes);
  config_.bias.resize(output.channels + kMostFloatLanes);

  const Index pixels = DenseProduct::block_pixels(weights, input.channels * y.stride * x.stride);
  if (geometry.is_pointwise()) {
    block_pixels_ = lesser(pixels, output.height * output.width);
    product_ = {weights, geometry, input.row_size(), block_pixels_ * input.channels, block_pixels_};
  } else {
    // Every band rounds again the rows that it shares with the last, so it is not too low.
    band_ = PaddedBand(geometry);
    band_rows_ = clamped(greater(pixels / output.width, 4 * y.span() / y.stride), 1, output.height);
    product_ = {weights, geometry, band_.row_size(), band_.size(band_rows_),
                band_rows_ * output.width};
  }
  workload_ = product_.workload(output);
  product_bytes_ = round_up(workload_.workspace_bytes, kCacheLine);
  workload_.workspace_bytes = product_bytes_ + 2 * bytes_of<float>(length(config_.bias));
}

std::uint8_t* DynamicProductKernel::stage(const float* reals, Index count, const Encoding& encoding,
                                          std::uint8_t* target) const {
  constexpr Index kPieceValues = 2048;
  const QuantizedMicrokernels& micro = config_.weights->micro();
  alignas(kCacheLine) std::uint8_t stored[kPieceValues];
  for_each_piece({0, count}, kPieceValues, [&](Range piece) {
    if (reals != nullptr) {
      micro.quantize(reals + piece.begin, piece.size(), encoding, stored);
    } else {
      std::fill_n(stored, piece.size(), stored_zero(encoding));
    }
    micro.stage(stored, piece.size(), staging_flip(encoding, micro), target);
    target += piece.size() * micro.value_bytes;
  });
  return target;
}

void DynamicProductKernel::run(const Operands& operands, const Window& window,
                               const ThreadInfo& thread) const {
  const ImageShape &input = config_.geometry.input, &output = config_.geometry.output;
  const Index lanes = length(config_.scales), pixel_bytes = bytes_of<float>(output.channels);
  auto* staged = thread.workspace_as<std::uint8_t>();
  auto* starts = reinterpret_cast<std::int32_t*>(staged + product_bytes_);
  auto* multipliers = reinterpret_cast<float*>(starts + lanes);
  const float* scales = config_.scales.data();
  const Range channels = config_.weights->channels_of(window.columns);

  for_each_image(window.rows, output.height, [&](Index image, Range rows) {
    const Encoding encoding =
        spanning(operands.input<float>(1)[image], operands.input<float>(2)[image]);
    for (Index lane = channels.begin; lane < channels.end + kMostFloatLanes; ++lane) {
      starts[lane] = 0;
      multipliers[lane] = encoding.scale * scales[lane];
    }
    subtract_zero_point(*config_.weights, encoding, channels, starts);

    const float* reals = operands.input<float>() + image * input.height * input.row_size();
    const auto multiply = [&](Index first, Index count) {
      const Index pixel = image * output.height * output.width + first;
      const ProductOutput sums{ProductOutput::Type::floats,
                               operands.output<std::uint8_t>() + pixel * pixel_bytes,
                               pixel_bytes,
                               starts,
                               multipliers,
                               {},
                               {},
                               config_.bias.data(),
                               config_.low,
                               config_.high};
      product_.run(staged, staged, count, window.columns, pixel == 0, sums);
    };
    if (band_rows_ == 0) {
      const Range pixels{rows.begin * output.width, rows.end * output.width};
      return for_each_piece(pixels, block_pixels_, [&](Range block) {
        stage(reals + block.begin * input.channels, block.size() * input.channels, encoding,
              staged);
        multiply(block.begin, block.size());
      });
    }
    for_each_piece(rows, band_rows_, [&](Range band) {
      std::uint8_t* target = staged;
      band_.walk(
          band, [&](Index count) { target = stage(nullptr, count, encoding, target); },
          [&](Index first, Index count) {
            target = stage(reals + first, count, encoding, target);
          });
      multiply(band.begin * output.width, band.size() * output.width);
    });
  });
}

}  // namespace opdock
