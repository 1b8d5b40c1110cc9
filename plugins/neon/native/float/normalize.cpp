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

void LogSoftmaxKernel::configure(Config config) {
  constexpr Index kMostTransposedChannels = 128;
  NormalizeKernel::configure(config);
  short_runs_ = ShortRuns(config.shape.pixels(), config.shape.channels, kMostTransposedChannels);
  if (short_runs_.is_used()) micro_ = &float_microkernels();
  workload_.workspace_bytes = short_runs_.workspace_bytes();
}

void LogSoftmaxKernel::run(const Operands& operands, const Window& window,
                           const ThreadInfo& thread) const {
  const Index channels = config_.shape.channels;
  const Range all = pixels(window);
  if (short_runs_.is_used()) {
    float* columns = thread.workspace_as<float>();
    return short_runs_.for_each_block(operands.input<float>(), all, columns, [&](Range block) {
      micro_->log_softmax_columns(columns, channels, ShortRuns::kBlockRuns, block.size());
      short_runs_.restore(columns, block, operands.output<float>());
    });
  }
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
