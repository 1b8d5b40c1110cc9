#include "float/arg_extreme.hpp"

#include <algorithm>
#include <cstdint>

namespace opdock {
namespace {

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
  workload_.cycles = 30.0 * shape.pixels() + 0.5 * shape.size();
  workload_.row_wise = true;
}

void ArgExtremeKernel::run(const Operands& operands, const Window& window,
                           const ThreadInfo&) const {
  const Index width = config_.shape.width, channels = config_.shape.channels;
  for (Index pixel = window.rows.begin * width; pixel < window.rows.end * width; ++pixel) {
    const float* values = operands.input<float>() + pixel * channels;
    const float extreme = micro_->reduce_run(config_.reduction, values, channels);
    const bool has_nan = extreme != extreme;
    const float* found = has_nan ? scan(config_.reduction, values, channels)
                                 : std::find(values, values + channels - 1, extreme);
    const Index index = found - values;
    if (config_.index_bytes == 4) {
      operands.output<std::int32_t>()[pixel] = static_cast<std::int32_t>(index);
    } else {
      operands.output<std::int64_t>()[pixel] = index;
    }
  }
}

}  // namespace opdock
