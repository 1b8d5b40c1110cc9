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
BasicDepthwiseWeights<T>::BasicDepthwiseWeights(const Filters& filters)
    : micro_(&microkernels_for<T>(filters.shape.batch)), shape_(filters.shape) {
  validate_filters(shape_, kFewestChannels).throw_if_error();
  const Index channels = shape_.batch, lanes = micro_->lanes, taps = shape_.height * shape_.width;
  packed_.resize(divide_up(channels, lanes) * block_size());
  const DepthOrder order({0}, taps, *micro_);
  for (Index block = 0; block * lanes < channels; ++block) {
    const Index first = lesser(block * lanes, channels - lanes);
    pack_panel({filters.data, 1, taps}, order, {{first, first + lanes}}, lanes,
               packed_.data() + block * block_size());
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
    phases_.push_back({row, column});
  }

  const Index vectors = output.channels / config_.weights->micro().lanes;
  workload_.window = {{0, output.rows()}, {0, vectors}};
  workload_.cycles = 0.75 * static_cast<double>(output.pixels() * vectors) *
                     static_cast<double>(config_.geometry.taps());
  workload_.row_wise = true;
}

template <class T>
Range BasicDepthwiseKernel<T>::input_rows(Index input, Range output_rows) const {
  return input == 0 ? config_.geometry.input_rows(output_rows) : output_rows;
}

template <class T>
void BasicDepthwiseKernel<T>::run(const Operands& operands, const Window& window,
                                  const ThreadInfo&) const {
  [[maybe_unused]] const FlushedSubnormals flushed;
  const auto& [input, output, y, x] = config_.geometry;
  const Weights& weights = *config_.weights;
  const Index lanes = weights.micro().lanes;
  const bool to_the_end = window.columns.end == workload_.window.columns.end;

  for (Index phase = 0; phase < length(phases_); ++phase) {
    BasicDepthwiseRow<T> row = phases_[phase].row;
    row.first_channel = window.columns.begin * lanes;
    row.end_channel = to_the_end ? output.channels : window.columns.end * lanes;
    const T* first_column = operands.input<T>() + phases_[phase].input_column * input.channels;
    const Index period = row.pixel_stride / input.channels;

    for (Index at = window.rows.begin; at < window.rows.end; ++at) {
      const Index image = at / output.height, line = at % output.height;
      const Range taps = y.taps_inside(line, input.height);
      const Index top = image * input.height + y.start(line) + taps.begin * y.dilation;
      row.input = first_column + top * input.row_size();
      row.rows = taps.size();
      row.weights = weights.block(window.columns.begin) + taps.begin * x.size * lanes;
      const Index pixel = at * output.width + phase;
      weights.micro().depthwise(row, epilogue_.output_at(operands, output.channels, pixel, period));
    }
  }
}

template class BasicDepthwiseWeights<float>;
template class BasicDepthwiseWeights<Half>;
template class BasicDepthwiseKernel<float>;
template class BasicDepthwiseKernel<Half>;

}  // namespace opdock
