#include "float/reduce.hpp"

#include <algorithm>

namespace opdock {
namespace {

constexpr Index kLineSize = kCacheLine / sizeof(float);
constexpr Index kLongestShortRun = 24;

}  // namespace

Status ReduceKernel::validate(const Config& config) {
  OPDOCK_CHECK(validate_sizes({config.outer, config.inner}));
  return validate_counts({config.outer, config.length, config.inner});
}

void ReduceKernel::configure(Config config) {
  config_ = config;
  if (config.inner == 1) short_runs_ = ShortRuns(config.outer, config.length, kLongestShortRun);
  const Index run = config.inner == 1 ? config.length : config.inner;
  micro_ = &float_microkernels(short_runs_.is_used() ? kMostFloatLanes : run);
  workload_.workspace_bytes = short_runs_.workspace_bytes();
  const ImageShape input{1, config.outer, config.length, config.inner};
  inputs_ = {input.extent<float>()};
  output_ = ImageShape{1, config.outer, 1, config.inner}.extent<float>();
  workload_.window = {{0, config.outer}, {0, divide_up(config.inner, kLineSize)}};
  workload_.cycles = 1.5 * input.size() / micro_->lanes;
  workload_.row_wise = true;
}

void ReduceKernel::run(const Operands& operands, const Window& window,
                       const ThreadInfo& thread) const {
  const auto [reduction, outer, length, inner, average] = config_;
  const float scale = average ? 1 / static_cast<float>(length) : 1;
  if (short_runs_.is_used()) {
    float* columns = thread.workspace_as<float>();
    return short_runs_.for_each_block(
        operands.input<float>(), window.rows, columns, [&](Range block) {
          micro_->reduce_rows(config_.reduction, columns, config_.length, ShortRuns::kBlockRuns,
                              block.size(), scale, operands.output<float>() + block.begin);
        });
  }
  const Index first = window.columns.begin * kLineSize;
  const Index count = lesser(window.columns.end * kLineSize, inner) - first;
  for (Index row = window.rows.begin; row < window.rows.end; ++row) {
    const float* input = operands.input<float>() + row * length * inner + first;
    float* output = operands.output<float>() + row * inner + first;
    if (inner == 1 || length == 0) {
      std::fill_n(output, count, micro_->reduce_run(reduction, input, length) * scale);
    } else {
      micro_->reduce_rows(reduction, input, length, inner, count, scale, output);
    }
  }
}

}  // namespace opdock
