#include "half/convert.hpp"

namespace opdock {

void HalfConversionKernel::configure(const Config& config) {
  config_ = config;
  micro_ = &half_microkernels();
  const Extent wide = config.shape.extent<float>(), narrow = config.shape.extent<Half>();
  inputs_ = {config.narrows ? wide : narrow};
  output_ = config.narrows ? narrow : wide;
  workload_.window = {{0, output_.rows}};
  workload_.cycles = 2.0 * config.shape.size() / kHalfLanes;
  workload_.row_wise = true;
}

void HalfConversionKernel::run(const Operands& operands, const Window& window,
                               const ThreadInfo&) const {
  const Index row_size = config_.shape.row_size();
  const Index first = window.rows.begin * row_size, count = window.rows.size() * row_size;
  if (config_.narrows) {
    micro_->narrow(operands.input<float>() + first, count, operands.output<Half>() + first);
  } else {
    micro_->widen(operands.input<Half>() + first, count, operands.output<float>() + first);
  }
}

}  // namespace opdock
