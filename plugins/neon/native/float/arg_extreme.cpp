#include "float/arg_extreme.hpp"

#include <algorithm>
#include <cstdint>

namespace opdock {
namespace {

constexpr Index kMostTransposedChannels = 48;

/// The search one value at a time, which passes over a NaN unless it is the first.
const float* scan(Reduction reduction, const float* values, Index count) {
  const float* best = values;
  for (const float* at = values + 1; at < values + count; ++at) {
    if (reduction == Reduction::max ? *at > *best : *at < *best) best = at;
  }
  return best;
}

}  // namespace

Status ArgExtremeKernel::validate(const Config& config) {
  OPDOCK_REQUIRE(config.reduction != Reduction::sum, "a sum has no position");
  OPDOCK_REQUIRE(config.index_bytes == 4 || config.index_bytes == 8, "an index has 4 or 8 bytes");
  return config.shape.validate();
}

void ArgExtremeKernel::configure(Config config) {
  config_ = config;
  const ImageShape& shape = config.shape;
  micro_ = &float_microkernels(greater(shape.channels, 8));
  inputs_ = {shape.extent<float>()};
  output_ = ImageShape{shape.batch, shape.height, shape.width, 1}.extent(config.index_bytes);
  workload_.window = {{0, shape.rows()}};
  workload_.cycles =
      (shape.channels > kMostTransposedChannels ? 30.0 : 2.0) * shape.pixels() + 0.5 * shape.size();
  short_runs_ = ShortRuns(shape.pixels(), shape.channels, kMostTransposedChannels);
  workload_.workspace_bytes = short_runs_.workspace_bytes();
  workload_.row_wise = true;
}

void ArgExtremeKernel::run(const Operands& operands, const Window& window,
                           const ThreadInfo& thread) const {
  const Index width = config_.shape.width, channels = config_.shape.channels;
  const Range pixels{window.rows.begin * width, window.rows.end * width};
  const auto put = [&](Index pixel, std::int64_t index) {
    if (config_.index_bytes == 4) {
      operands.output<std::int32_t>()[pixel] = static_cast<std::int32_t>(index);
    } else {
      operands.output<std::int64_t>()[pixel] = index;
    }
  };
  if (short_runs_.is_used()) {
    float* columns = thread.workspace_as<float>();
    return short_runs_.for_each_block(operands.input<float>(), pixels, columns, [&](Range block) {
      std::int64_t found[ShortRuns::kBlockRuns];
      search_->find_extremes({columns, static_cast<std::int32_t>(channels), ShortRuns::kBlockRuns,
                              block.size(), config_.reduction == Reduction::min},
                             found);
      for (Index at = 0; at < block.size(); ++at) put(block.begin + at, found[at]);
    });
  }
  for (Index pixel = pixels.begin; pixel < pixels.end; ++pixel) {
    const float* values = operands.input<float>() + pixel * channels;
    const float extreme = micro_->reduce_run(config_.reduction, values, channels);
    const bool has_nan = extreme != extreme;
    const float* found = has_nan ? scan(config_.reduction, values, channels)
                                 : std::find(values, values + channels - 1, extreme);
    put(pixel, found - values);
  }
}

}  // namespace opdock
