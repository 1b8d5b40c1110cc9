#include "float/pool.hpp"

namespace opdock {

template <class T>
void BasicPoolKernel<T>::configure(Config config) {
  config_ = config;
  const Geometry& geometry = config.geometry;
  micro_ = &microkernels_for<T>(geometry.input.channels);
  configure_windows(geometry, config.average, sizeof(T));
  workload_.cycles = 1.5 * geometry.taps() * geometry.output.size() / micro_->lanes;
}

template <class T>
void BasicPoolKernel<T>::run(const Operands& operands, const Window& window,
                             const ThreadInfo&) const {
  const Reduction reduction = config_.average ? Reduction::sum : Reduction::max;
  for_each_row<T>(operands, window, [&](const PoolRow<T>& row, T* output) {
    micro_->pool(reduction, row, config_.low, config_.high, output);
  });
}

template class BasicPoolKernel<float>;
template class BasicPoolKernel<Half>;

}  // namespace opdock
