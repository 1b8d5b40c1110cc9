#include "float/normalize.hpp"

namespace opdock {

void NormalizeKernel::configure(Config config) {
  config_ = config;
  const ImageShape& shape = config.shape;
  micro_ = &float_microkernels(greater(shape.channels, 8));
  output_ = shape.extent<float>();
  inputs_ = {output_};
  workload_.window = {{0, shape.rows()}};
  workload_.cycles = 20.0 * shape.pixels() + 10.0 * shape.size() / micro_->lanes;
  workload_.row_wise = true;
}

void SoftmaxKernel::run(const Operands& operands, const Window& window, const ThreadInfo&) const {
  // A block stays in the first-level cache from one pass to the next.
  constexpr Index kBlockSize = 2048;
  const Index channels = config_.shape.channels;
  for_each_piece(pixels(window), divide_up(kBlockSize, channels), [&](Range block) {
    const Index first = block.begin * channels;
    micro_->softmax(operands.input<float>() + first, block.size(), channels, config_.parameter,
                    operands.output<float>() + first);
  });
}

void LogSoftmaxKernel::run(const Operands& operands, const Window& window,
                           const ThreadInfo&) const {
  const Index channels = config_.shape.channels;
  const Range all = pixels(window);
  for (Index at = all.begin * channels; at < all.end * channels; at += channels)
    micro_->log_softmax(operands.input<float>() + at, channels, operands.output<float>() + at);
}

void LayerNormKernel::configure(Config config) {
  NormalizeKernel::configure(config);
  inputs_.resize(3, ImageShape{1, 1, 1, config.shape.channels}.extent<float>());
}

void LayerNormKernel::run(const Operands& operands, const Window& window, const ThreadInfo&) const {
  const Index channels = config_.shape.channels;
  const Range all = pixels(window);
  for (Index at = all.begin * channels; at < all.end * channels; at += channels) {
    micro_->layer_norm(operands.input<float>() + at, channels, centres_, operands.input<float>(1),
                       operands.input<float>(2), config_.parameter, operands.output<float>() + at);
  }
}

}  // namespace opdock
