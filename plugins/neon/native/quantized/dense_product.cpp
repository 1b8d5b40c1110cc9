#include "quantized/dense_product.hpp"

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

}  // namespace

DenseProduct::DenseProduct(const QuantizedConvWeights& weights, const Geometry& geometry,
                           Index row_values, Index staged_values, Index pixels)
    : weights_(&weights) {
  const auto& [input, output, y, x] = geometry;
  const Index value_bytes = weights.micro().value_bytes;
  const Index row_bytes = row_values * value_bytes, pixel_bytes = input.channels * value_bytes;
  for (Index pixel = 0; pixel < pixels; ++pixel) {
    offsets_.push_back(pixel / output.width * y.stride * row_bytes +
                       pixel % output.width * x.stride * pixel_bytes);
  }
  offsets_.resize(round_up(pixels, weights.micro().lanes));
  for (Index row = 0; row < y.size; ++row) {
    for (Index run = 0; run < weights.runs(); ++run) {
      runs_.push_back(row * y.dilation * row_bytes + run * x.dilation * pixel_bytes);
      for (Index at = 0; at < weights.run_values(); at += weights.micro().depth_step) {
        steps_.push_back(runs_.back() + at * value_bytes);
      }
    }
  }
  steps_.resize(steps_.size() + ProductInput::kStepsAhead);
  // Staging and the product both run past the last value by less than a vector of them.
  staged_bytes_ = round_up((staged_values + kMostVectorBytes) * value_bytes, kCacheLine);
  if (!weights.narrowed_from()) return;
  for (const ProductPanel& panel : weights.panels()) {
    widened_bytes_ = greater(widened_bytes_, 2 * round_up(panel.bytes, kMostVectorBytes));
  }
}

Index DenseProduct::block_pixels(const QuantizedConvWeights& weights, Index pixel_values) {
  const Index bytes = weights.bytes() <= kResidentBytes ? kSmallBlockBytes : kLargeBlockBytes;
  const Index pixel_bytes = pixel_values * weights.micro().value_bytes + weights.shape().batch;
  return clamped(bytes / pixel_bytes / kBlockStep, 2, 20) * kBlockStep;
}

Workload DenseProduct::workload(const ImageShape& output) const {
  const QuantizedMicrokernels& micro = weights_->micro();
  const Index multiplied_bytes = weights_->bytes() * (weights_->narrowed_from() ? 2 : 1);
  const double steps = static_cast<double>(multiplied_bytes) / (micro.lanes * micro.word_bytes());
  const double results = static_cast<double>(output.size()) / micro.lanes;
  Workload workload;
  workload.window = {{0, output.rows()}, {0, length(weights_->panels())}};
  // Two products a cycle, and fetching the weights costs about as much as four pixels.
  workload.cycles = steps * static_cast<double>(output.pixels() + 4) / 2 + 2 * results;
  workload.workspace_bytes =
      staged_bytes_ + widened_bytes_ + bytes_of<std::int32_t>(length(offsets_));
  workload.weight_bytes = weights_->bytes();
  workload.split_columns = weights_->bytes() > kResidentBytes && output.pixels() < 4 * kBlockStep;
  workload.row_wise = true;
  return workload;
}

bool DenseProduct::reads_exactly() const {
  const QuantizedMicrokernels& micro = weights_->micro();
  return micro.value_bytes == 1 && weights_->offset() == 0 &&
         weights_->run_values() % micro.depth_step == 0;
}

void DenseProduct::run(const std::uint8_t* values, std::uint8_t* workspace, Index pixels,
                       Range panels, bool is_first, const ProductOutput& output) const {
  const QuantizedMicrokernels& micro = weights_->micro();
  ProductInput input{values, offsets_.data(), pixels, steps_.data(), length(steps_) - ProductInput::kStepsAhead, nullptr};
  if (weights_->offset() != 0) {
    auto* terms = reinterpret_cast<std::int32_t*>(workspace + staged_bytes_);
    micro.sum_windows({values, offsets_.data(), pixels, runs_.data(), length(runs_), nullptr},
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
  const bool prefetch = is_first || weights_->bytes() > kResidentBytes;
  micro.dense(input, weights_->panels_in(panels, prefetch), output);
}

}  // namespace opdock
