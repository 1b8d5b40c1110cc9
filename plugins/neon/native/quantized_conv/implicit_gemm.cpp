#include "quantized_conv/implicit_gemm.hpp"

namespace opdock {
namespace {

/// Weights up to this size stay in a core's own cache from one block of pixels to the next.
constexpr Index kResidentBytes = 128 * 1024;

/// The staged input and the output of one block: in the first-level cache if the weights are
/// resident, and else as much as the second level holds, to fetch them seldom.
constexpr Index kSmallBlockBytes = 20 * 1024;
constexpr Index kLargeBlockBytes = 192 * 1024;

/// A multiple of the height of most tiles.
constexpr Index kBlockStep = 24;

/// The best number of pixels for a block, given the staged values that each one adds.
Index best_block(const QuantizedConvWeights& weights, Index pixel_values) {
  const Index bytes =
      weights.multiplied_bytes() <= kResidentBytes ? kSmallBlockBytes : kLargeBlockBytes;
  const Index pixel_bytes = pixel_values * weights.micro().value_bytes + weights.shape().batch;
  return clamped(bytes / pixel_bytes / kBlockStep, 2, 20) * kBlockStep;
}

}  // namespace

Status ImplicitGemm::validate(const QuantizedConvWeights* weights, const Geometry& geometry) {
  OPDOCK_CHECK(PackedFilters::validate(weights, geometry));
  OPDOCK_REQUIRE(geometry.x.dilation == 1 || weights->runs() == geometry.x.size,
                 "the weights were not packed for a dilated window");
  return {};
}

ImplicitGemm::ImplicitGemm(const QuantizedConvWeights& weights, const Geometry& geometry,
                           Index least_band)
    : weights_(&weights), geometry_(geometry) {
  const auto& [input, output, y, x] = geometry;
  const Index pixels = best_block(weights, input.channels * y.stride * x.stride);
  Index staged_values;
  if (geometry.is_pointwise()) {
    block_pixels_ = lesser(pixels, output.pixels());
    staged_values = block_pixels_ * input.channels;
    lay_out_block(input.row_size());
  } else {
    const Index rows = greater(pixels / output.width, least_band * y.span() / y.stride);
    band_ = PaddedBand(geometry);
    band_rows_ = clamped(rows, 1, output.height);
    block_pixels_ = band_rows_ * output.width;
    staged_values = band_.size(band_rows_);
    lay_out_block(band_.row_size());
  }
  // Staging and the product both run past the last value by less than a vector of them.
  staged_bytes_ =
      round_up((staged_values + kMostVectorBytes) * weights.micro().value_bytes, kCacheLine);
  if (!weights.narrowed_from()) return;
  for (const ProductPanel& panel : weights.panels()) {
    widened_bytes_ = greater(widened_bytes_, 2 * round_up(panel.bytes, kMostVectorBytes));
  }
}

void ImplicitGemm::lay_out_block(Index row_values) {
  const auto& [input, output, y, x] = geometry_;
  const QuantizedConvWeights& weights = *weights_;
  const Index value_bytes = weights.micro().value_bytes;
  const Index row_bytes = row_values * value_bytes, pixel_bytes = input.channels * value_bytes;
  offsets_.resize(round_up(block_pixels_, weights.micro().lanes));
  for (Index pixel = 0; pixel < block_pixels_; ++pixel) {
    offsets_[pixel] =
        pixel / output.width * y.stride * row_bytes + pixel % output.width * x.stride * pixel_bytes;
  }
  const Index run_steps = divide_up(weights.run_values(), weights.micro().depth_step);
  steps_.reserve(y.size * weights.runs() * run_steps + ProductInput::kStepsAhead);
  for (Index row = 0; row < y.size; ++row) {
    for (Index run = 0; run < weights.runs(); ++run) {
      runs_.push_back(row * y.dilation * row_bytes + run * x.dilation * pixel_bytes);
      for (Index at = 0; at < weights.run_values(); at += weights.micro().depth_step) {
        steps_.push_back(runs_.back() + at * value_bytes);
      }
    }
  }
  steps_.resize(steps_.size() + ProductInput::kStepsAhead);
}

Workload ImplicitGemm::workload() const {
  const ImageShape& output = geometry_.output;
  const QuantizedConvMicrokernels& micro = weights_->micro();
  const Index multiplied_bytes = weights_->multiplied_bytes();
  const double steps = static_cast<double>(multiplied_bytes) / (micro.lanes * micro.word_bytes());
  const double results = static_cast<double>(output.size()) / micro.lanes;
  Workload workload;
  workload.window = {{0, output.rows()}, {0, length(weights_->panels())}};
  // Two products a cycle, and fetching the weights costs about as much as four pixels.
  workload.cycles = steps * static_cast<double>(output.pixels() + 4) / 2 + 2 * results;
  workload.workspace_bytes =
      staged_bytes_ + widened_bytes_ + bytes_of<std::int32_t>(length(offsets_));
  workload.weight_bytes = weights_->bytes();
  workload.split_columns = multiplied_bytes > kResidentBytes && output.pixels() < 4 * kBlockStep;
  workload.row_wise = true;
  return workload;
}

bool ImplicitGemm::can_run_in_place() const {
  const QuantizedConvMicrokernels& micro = weights_->micro();
  return band_rows_ == 0 && micro.value_bytes == 1 && weights_->offset() == 0 &&
         weights_->run_values() % micro.depth_step == 0;
}

void ImplicitGemm::run_in_place(const Window& window, const std::uint8_t* input,
                                const ProductOutput& output) const {
  for_each_piece(pixels_of(window.rows), block_pixels_, [&](Range block) {
    multiply(input + block.begin * geometry_.input.channels, nullptr, block, window.columns,
             output);
  });
}

void ImplicitGemm::multiply(const std::uint8_t* values, std::uint8_t* workspace, Range pixels,
                            Range panels, ProductOutput output) const {
  const QuantizedConvMicrokernels& micro = weights_->micro();
  const Index step_count = length(steps_) - ProductInput::kStepsAhead;
  ProductInput input{values, offsets_.data(), pixels.size(), steps_.data(), step_count, nullptr};
  output.data += pixels.begin * output.pixel_stride;
  if (weights_->offset() != 0) {
    auto* terms = reinterpret_cast<std::int32_t*>(workspace + staged_bytes_);
    micro.sum_windows(
        {values, offsets_.data(), pixels.size(), runs_.data(), length(runs_), nullptr},
        weights_->run_values(), weights_->offset(), terms);
    input.pixel_terms = terms;
  }
  if (const std::optional<int> least = weights_->narrowed_from()) {
    std::uint8_t* widened = workspace + staged_bytes_;
    for (Index at = panels.begin; at < panels.end; ++at) {
      ProductPanel panel = weights_->panels()[at];
      micro.widen_weights(panel.weights, panel.bytes, *least, widened);
      panel.weights = widened;
      const ProductPanel* following = at + 1 < panels.end ? &weights_->panels()[at + 1] : nullptr;
      micro.dense(input, {&panel, &panel + 1, true, following}, output);
    }
    return;
  }
  // Resident weights come from memory only for the first block of a run.
  const bool prefetch = pixels.begin == 0 || weights_->bytes() > kResidentBytes;
  micro.dense(input, weights_->panels_in(panels, prefetch), output);
}

}  // namespace opdock
