#include "quantized/conv.hpp"

#include <cstring>

namespace opdock {

Status QuantizedConvKernel::validate(const Config& config) {
  const auto& [weights, geometry, requantization] = config;
  OPDOCK_CHECK(requantization.validate(weights.get(), geometry));
  OPDOCK_REQUIRE(weights->shape().channels * weights->groups() == geometry.input.channels,
                 "the weights do not fit the input");
  OPDOCK_REQUIRE(geometry.x.dilation == 1 || weights->runs() == geometry.x.size,
                 "the weights were not packed for a dilated window");
  return {};
}

void QuantizedConvKernel::configure(Config config) {
  config_ = std::move(config);
  const Geometry& geometry = config_.geometry;
  const auto& [input, output, y, x] = geometry;
  const QuantizedConvWeights& weights = *config_.weights;
  inputs_ = {input.extent<std::uint8_t>()};
  output_ = output.extent<std::uint8_t>();
  config_.requantization.configure(weights);

  const Index pixels = DenseProduct::block_pixels(weights, input.channels * y.stride * x.stride);
  if (geometry.is_pointwise()) {
    block_pixels_ = lesser(pixels, output.pixels());
    product_ = {weights, geometry, input.row_size(), block_pixels_ * input.channels, block_pixels_};
    reads_in_place_ = product_.reads_exactly() &&
                      staging_flip(config_.requantization.input, weights.micro()) == 0;
  } else {
    // Every band stages again the rows that it shares with the last.
    band_ = PaddedBand(geometry);
    band_rows_ = lesser(greater(pixels / output.width, y.span() / y.stride), output.height);
    band_rows_ = greater(band_rows_, 1);
    product_ = {weights, geometry, band_.row_size(), band_.size(band_rows_),
                band_rows_ * output.width};

    const std::vector zeros(band_.row_size(), stored_zero(config_.requantization.input));
    staged_zeros_.resize((length(zeros) + kMostVectorBytes) * weights.micro().value_bytes);
    stage(zeros.data(), length(zeros), staged_zeros_.data());
  }
  workload_ = product_.workload(output);
}

void QuantizedConvKernel::stage(const std::uint8_t* source, Index count,
                                std::uint8_t* target) const {
  const QuantizedMicrokernels& micro = config_.weights->micro();
  micro.stage(source, count, staging_flip(config_.requantization.input, micro), target);
}

void QuantizedConvKernel::stage_band(const std::uint8_t* image, Range output_rows,
                                     std::uint8_t* target) const {
  const Index value_bytes = config_.weights->micro().value_bytes;
  const auto pad = [&](Index count) {
    std::memcpy(target, staged_zeros_.data(), count * value_bytes);
    target += count * value_bytes;
  };
  band_.walk(output_rows, pad, [&](Index first, Index count) {
    stage(image + first, count, target);
    target += count * value_bytes;
  });
}

void QuantizedConvKernel::run(const Operands& operands, const Window& window,
                              const ThreadInfo& thread) const {
  const ImageShape &input = config_.geometry.input, &output = config_.geometry.output;
  const auto* source = operands.input<std::uint8_t>();
  auto* staged = thread.workspace_as<std::uint8_t>();
  const auto multiply = [&](const std::uint8_t* values, Index pixel, Index count) {
    product_.run(values, staged, count, window.columns, pixel == 0,
                 config_.requantization.output_at(operands, output.channels, pixel));
  };

  if (band_rows_ == 0) {
    const Range pixels{window.rows.begin * output.width, window.rows.end * output.width};
    return for_each_piece(pixels, block_pixels_, [&](Range block) {
      const std::uint8_t* stored = source + block.begin * input.channels;
      if (!reads_in_place_) stage(stored, block.size() * input.channels, staged);
      multiply(reads_in_place_ ? stored : staged, block.begin, block.size());
    });
  }
  for_each_image(window.rows, output.height, [&](Index image, Range rows) {
    for_each_piece(rows, band_rows_, [&](Range band) {
      stage_band(source + image * input.height * input.row_size(), band, staged);
      multiply(staged, (image * output.height + band.begin) * output.width,
               band.size() * output.width);
    });
  });
}

QuantizedConvKernel::Config PairedConvKernel::plan(Config config) {
  auto& [weights, paired_weights, geometry, requantization] = config;
  if (!geometry.validate().ok() || geometry.output.width % 2 != 0) {
    return {weights, geometry, requantization};
  }
  geometry.output.width /= 2;
  geometry.output.channels *= 2;
  geometry.x.size += geometry.x.stride;
  geometry.x.stride *= 2;
  const auto twice = [](auto& values) {
    const auto once = values;
    values.insert(values.end(), once.begin(), once.end());
  };
  twice(requantization.bias);
  twice(requantization.multipliers);
  return {paired_weights, geometry, requantization};
}

}  // namespace opdock
