#include "float/depthwise.hpp"

#include "float/subnormals.hpp"

namespace opdock {
namespace {

Status validate_filters(const ImageShape& shape, Index fewest_channels) {
  OPDOCK_CHECK(shape.validate());
  OPDOCK_REQUIRE(shape.channels == 1, "a depthwise filter has one input channel");
  OPDOCK_REQUIRE(shape.batch >= fewest_channels, "too few channels");
  return {};
}

}  // namespace

template <class T>
BasicDepthwiseWeights<T>::BasicDepthwiseWeights(const ImageShape& shape)
    : micro_(&microkernels_for<T>(shape.batch)), shape_(shape) {
  validate_filters(shape_, kFewestChannels).throw_if_error();
  order_ = DepthOrder({0}, shape.height * shape.width, *micro_);
}

template <class T>
BasicDepthwiseWeights<T>::BasicDepthwiseWeights(const Filters& filters)
    : BasicDepthwiseWeights(filters.shape) {
  packed_.resize(blocks() * block_size());
  pack(filters.data, {0, blocks()}, packed_.data());
}

template <class T>
void BasicDepthwiseWeights<T>::pack(const float* filters, Range blocks, T* target) const {
  const Index lanes = micro_->lanes, taps = shape_.height * shape_.width;
  for (Index block = blocks.begin; block < blocks.end; ++block, target += block_size()) {
    const Index first = lesser(block * lanes, shape_.batch - lanes);
    pack_panel({filters, 1, taps}, order_, {{first, first + lanes}}, lanes, target);
  }
}

template <class T>
Status BasicDepthwiseKernel<T>::validate(const Config& config) {
  const auto& [weights, geometry, epilogue] = config;
  OPDOCK_REQUIRE(weights != nullptr, "a convolution needs weights");
  OPDOCK_CHECK(geometry.validate(weights->shape(), weights->shape().batch));
  return epilogue.validate(geometry.output);
}

template <class T>
void BasicDepthwiseKernel<T>::configure(Config config) {
  config_ = std::move(config);
  const auto& [input, output, y, x] = config_.geometry;
  inputs_ = {input.extent(sizeof(T))};
  output_ = output.extent(sizeof(T));
  epilogue_ = stored_as<T>(std::move(config_.epilogue));
  epilogue_.configure(output, inputs_);

  // With a stride of one, every `dilation`th column makes an image on which nothing is dilated.
  const Index period = x.stride == 1 ? x.dilation : 1;
  for (Index phase = 0; phase < lesser(period, output.width); ++phase) {
    const Index column = (x.start(phase) % period + period) % period;
    BasicDepthwiseRow<T> row{};
    row.row_stride = y.dilation * input.row_size();
    row.pixel_stride = period * input.channels;
    row.input_width = divide_up(input.width - column, period);
    row.first_column = (x.start(phase) - column) / period;
    row.kernel_width = x.size;
    row.stride = x.stride;
    row.dilation = x.dilation / period;
    row.output_width = divide_up(output.width - phase, period);
    row.block_stride = config_.weights->block_size();
    const Index last_start = row.first_column + (row.output_width - 1) * row.stride;
    row.is_thinly_padded = row.first_column >= -1 && last_start + 1 < row.input_width;
    const bool pairs_rows = config_.weights->micro().depthwise_two_rows && x.size == 3 &&
                            y.size == 3 && x.stride == 1 && y.stride == 1 && row.is_thinly_padded &&
                            row.output_width >= BasicRowPair<T>::kLeastWidth;
    phases_.push_back({row, column, pairs_rows});
  }

  const Index vectors = output.channels / config_.weights->micro().lanes;
  workload_.window = {{0, output.rows()}, {0, vectors}};
  workload_.cycles = 0.75 * static_cast<double>(output.pixels() * vectors) *
                     static_cast<double>(config_.geometry.taps());
  workload_.row_wise = !config_.weights->are_computed();
  if (config_.weights->are_computed()) {
    const Weights& weights = *config_.weights;
    inputs_.push_back(weights.shape().template extent<float>());
    workload_.workspace_bytes = bytes_of<T>(weights.blocks() * weights.block_size());
    workload_.split_columns = true;  // so that no filter is packed twice
  }
}

template <class T>
Range BasicDepthwiseKernel<T>::input_rows(Index input, Range output_rows) const {
  return input == 0 ? config_.geometry.input_rows(output_rows) : output_rows;
}

template <class T>
void BasicDepthwiseKernel<T>::run(const Operands& operands, const Window& window,
                                  const ThreadInfo& thread) const {
  [[maybe_unused]] const FlushedSubnormals flushed;
  const Weights& filters = *config_.weights;
  T* packed = thread.workspace_as<T>();
  if (filters.are_computed()) {
    const bool has_rest = window.columns.end == workload_.window.columns.end;
    const Range blocks{window.columns.begin, has_rest ? filters.blocks() : window.columns.end};
    filters.pack(operands.input<float>(length(inputs_) - 1), blocks, packed);
  }
  const T* weights = filters.are_computed() ? packed : filters.block(window.columns.begin);
  for_each_image(window.rows, config_.geometry.output.height, [&](Index image, Range rows) {
    for (Index phase = 0; phase < length(phases_); ++phase) {
      run_phase(operands, weights, phase, image, rows, window.columns);
    }
  });
}

template <class T>
void BasicDepthwiseKernel<T>::run_phase(const Operands& operands, const T* weights, Index phase,
                                        Index image, Range rows, Range vectors) const {
  const ImageShape &input = config_.geometry.input, &output = config_.geometry.output;
  const Slide& y = config_.geometry.y;
  const auto& micro = config_.weights->micro();
  BasicDepthwiseRow<T> row = phases_[phase].row;
  row.first_channel = vectors.begin * micro.lanes;
  row.end_channel =
      vectors.end == workload_.window.columns.end ? output.channels : vectors.end * micro.lanes;
  const Index period = row.pixel_stride / input.channels;
  const T* first_column = operands.input<T>() + phases_[phase].input_column * input.channels;
  const auto input_row = [&](Index at) {
    return first_column + (image * input.height + at) * input.row_size();
  };
  const auto output_row = [&](Index at) {
    const Index pixel = (image * output.height + at) * output.width + phase;
    return epilogue_.output_at(operands, output.channels, pixel, period);
  };

  const auto run_one = [&](Index at) {
    const Range taps = y.taps_inside(at, input.height);
    row.input = input_row(y.start(at) + taps.begin * y.dilation);
    row.rows = taps.size();
    row.weights = weights + taps.begin * row.kernel_width * micro.lanes;
    micro.depthwise(row, output_row(at));
  };
  const auto run_two = [&](Index upper, Index lower) {
    const Index second = y.start(lower), third = second + y.dilation;
    if (second < 0 || third >= input.height) {
      run_one(upper);
      return run_one(lower);
    }
    row.input = input_row(second);
    row.weights = weights;
    micro.depthwise_two_rows(row, 0,
                             {output_row(upper), output_row(lower), second >= y.dilation,
                              third + y.dilation < input.height});
  };

  // Windows share input rows with those that lie a dilation lower.
  const Index gap = phases_[phase].pairs_rows ? lesser(y.dilation, rows.size()) : rows.size();
  for (Index first = rows.begin; first < rows.end; first += 2 * gap) {
    for (Index at = first; at < lesser(first + gap, rows.end); ++at) {
      at + gap < rows.end ? run_two(at, at + gap) : run_one(at);
    }
  }
}

template class BasicDepthwiseWeights<float>;
template class BasicDepthwiseWeights<Half>;
template class BasicDepthwiseKernel<float>;
template class BasicDepthwiseKernel<Half>;

}  // namespace opdock
