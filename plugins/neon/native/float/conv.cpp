#include "float/conv.hpp"

#include "float/subnormals.hpp"

namespace opdock {
namespace {

/// The size of a padded copy: small enough to be read back from the first-level cache.
constexpr Index kBandElements = 6 * 1024;

/// Weights up to this size stay in a core's own cache from one block of pixels to the next.
constexpr Index kResidentWeightBytes = 128 * 1024;

/// The input of one block of pixels, which every panel reads: in the first-level cache if the
/// weights are resident, and else as much as the second level holds, to fetch them seldom.
constexpr Index kSmallBlockBytes = 12 * 1024;
constexpr Index kLargeBlockBytes = 256 * 1024;

/// A multiple of the height of most tiles.
constexpr Index kBlockStep = 24;
constexpr Index kMostBlockSteps = 10;

/// Whether each image is a single row, as in a convolution over time. With few channels, it would
/// be slow to pad as a column.
bool is_better_upright(const Geometry& geometry) {
  const auto& [input, output, y, x] = geometry;
  const bool is_row = input.height == 1 && output.height == 1 && y.size == 1 && y.padding == 0;
  return is_row && (input.channels >= 8 || !geometry.is_padded());
}

/// The same memory as a column, whose rows can be shared among threads and padded in bands.
Geometry upright(Geometry geometry) {
  std::swap(geometry.input.height, geometry.input.width);
  std::swap(geometry.output.height, geometry.output.width);
  std::swap(geometry.y, geometry.x);
  return geometry;
}

}  // namespace

template <class T>
Status BasicConvKernel<T>::validate(const Config& config) {
  const auto& [weights, geometry, epilogue] = config;
  OPDOCK_REQUIRE(weights != nullptr, "a convolution needs weights");
  OPDOCK_CHECK(geometry.validate(weights->shape(), weights->groups()));
  OPDOCK_REQUIRE(geometry.x.dilation == 1 || weights->runs_in_row() == geometry.x.size,
                 "the weights were not packed for a dilated window");
  return epilogue.validate(geometry.output);
}

template <class T>
void BasicConvKernel<T>::configure(Config config) {
  config_ = std::move(config);
  const Slide filter_y = config_.geometry.y, filter_x = config_.geometry.x;
  if (is_better_upright(config_.geometry)) config_.geometry = upright(config_.geometry);
  const Geometry& geometry = config_.geometry;
  const Weights& weights = *config_.weights;
  inputs_ = {geometry.input.extent(sizeof(T))};
  output_ = geometry.output.extent(sizeof(T));
  epilogue_ = stored_as<T>(std::move(config_.epilogue));
  epilogue_.configure(geometry.output, inputs_);

  pointwise_ = geometry.is_pointwise();
  source_row_size_ = geometry.input.row_size();
  if (geometry.is_padded()) {
    band_ = PaddedBand(geometry);
    // Every band copies the rows that it shares with the last, and reads all the weights again.
    const Index fewest =
        greater(geometry.y.span(), divide_up(4 * kBlockStep, geometry.output.width));
    band_rows_ =
        lesser(greater(band_.output_rows_within(kBandElements), fewest), geometry.output.height);
    source_row_size_ = band_.row_size();
    workload_.workspace_bytes = bytes_of<T>(band_.size(band_rows_));
  }

  const bool resident = weights.bytes() <= kResidentWeightBytes;
  const Index pixel_bytes = bytes_of<T>(geometry.input.channels * filter_y.size * filter_x.stride);
  const Index pixels = (resident ? kSmallBlockBytes : kLargeBlockBytes) / pixel_bytes;
  const Index steps = length(weights.panels()) == 1 ? kMostBlockSteps : pixels / kBlockStep;
  block_pixels_ = clamped(steps, 2, kMostBlockSteps) * kBlockStep;
  configure_offsets(filter_y, filter_x);

  const double vectors = static_cast<double>(weights.bytes()) / bytes_of<T>(weights.micro().lanes);
  workload_.window = {{0, geometry.output.rows()}, {0, length(weights.panels())}};
  // Two multiply-adds a cycle, and fetching the weights costs about as much as four pixels.
  workload_.cycles = vectors * static_cast<double>(geometry.output.pixels() + 4) / 2;
  workload_.split_columns = !resident && geometry.output.pixels() < 4 * kBlockStep;
  workload_.weight_bytes = weights.bytes();
  workload_.row_wise = true;
}

template <class T>
void BasicConvKernel<T>::configure_offsets(const Slide& filter_y, const Slide& filter_x) {
  const auto& [input, output, y, x] = config_.geometry;
  const Weights& weights = *config_.weights;
  std::vector<Index> runs;
  for (Index row = 0; row < filter_y.size; ++row) {
    for (Index run = 0; run < weights.runs_in_row(); ++run) {
      runs.push_back(row * filter_y.dilation * source_row_size_ +
                     run * filter_x.dilation * input.channels);
    }
  }
  depth_ = DepthOrder(runs, weights.run_length(), weights.micro());

  const Index pixel_step = x.stride * input.channels, row_step = y.stride * source_row_size_;
  const Index period = pointwise_ ? 1 : output.width;
  for (Index pixel = 0; pixel < lesser(period + block_pixels_, output.pixels()); ++pixel) {
    const Index row = pixel / output.width, column = pixel % output.width;
    pixel_offsets_.push_back(row * row_step + column * pixel_step);
  }
}

template <class T>
Range BasicConvKernel<T>::input_rows(Index input, Range output_rows) const {
  return input == 0 ? config_.geometry.input_rows(output_rows) : output_rows;
}

template <class T>
void BasicConvKernel<T>::run(const Operands& operands, const Window& window,
                             const ThreadInfo& thread) const {
  [[maybe_unused]] const FlushedSubnormals flushed;
  const Geometry& geometry = config_.geometry;
  const T* input = operands.input<T>();
  if (pointwise_) {
    const T* corner = input + window.rows.begin * source_row_size_;
    return multiply(operands, corner, window.rows, window.columns);
  }
  for_each_image(window.rows, geometry.output.height, [&](Index index, Range rows) {
    const T* image = input + index * geometry.input.height * geometry.input.row_size();
    const auto multiply_rows = [&](const T* corner, Range part) {
      const Index top = index * geometry.output.height;
      multiply(operands, corner, {top + part.begin, top + part.end}, window.columns);
    };
    if (band_rows_ == 0) {
      return multiply_rows(image + geometry.y.start(rows.begin) * source_row_size_, rows);
    }
    for_each_piece(rows, band_rows_, [&](Range band) {
      band_.fill(image, band, T{}, thread.workspace_as<T>());
      multiply_rows(thread.workspace_as<T>(), band);
    });
  });
}

/// Computes output `rows`, whose first window starts at `corner`.
template <class T>
void BasicConvKernel<T>::multiply(const Operands& operands, const T* corner, Range rows,
                                  Range panels) const {
  const auto& weights = config_.weights;
  const Geometry& geometry = config_.geometry;
  const Index pixels = rows.size() * geometry.output.width;
  const Index period = pointwise_ ? 1 : geometry.output.width;
  const Index period_step =
      pointwise_ ? geometry.input.channels : geometry.y.stride * source_row_size_;

  const Index blocks = divide_up(pixels, block_pixels_);
  for (Index index = 0; index < blocks; ++index) {
    const Range block = Range{0, pixels}.piece(index, blocks, kBlockStep);
    const T* first = corner + block.begin / period * period_step;
    BasicGemmInput<T> input{first, &pixel_offsets_[block.begin % period], block.size(),
                            depth_.view()};
    const Index pixel = rows.begin * geometry.output.width + block.begin;
    const BasicFloatOutput<T> output =
        epilogue_.output_at(operands, geometry.output.channels, pixel);
    for (Index panel = panels.begin; panel < panels.end; ++panel) {
      input.data = first + weights->panels()[panel].input_channel;
      weights->micro().gemm(input, weights->gemm_panel(panel, panel + 1), output);
    }
  }
}

template class BasicConvKernel<float>;
template class BasicConvKernel<Half>;

}  // namespace opdock
