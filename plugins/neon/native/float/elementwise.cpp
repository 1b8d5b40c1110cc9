#include "float/elementwise.hpp"

namespace opdock {

void UnaryKernel::configure(Config config) {
  config_ = config;
  micro_ = &float_microkernels();
  output_ = config.shape.extent<float>();
  inputs_ = {output_};
  const bool is_costly = config.op >= UnaryOp::sigmoid && config.op <= UnaryOp::elu;
  workload_.window = {{0, output_.rows}};
  workload_.cycles = (is_costly ? 12.0 : 2.0) * config.shape.size() / micro_->lanes;
  workload_.row_wise = true;
}

void UnaryKernel::run(const Operands& operands, const Window& window, const ThreadInfo&) const {
  const Index row_size = config_.shape.row_size(), first = window.rows.begin * row_size;
  micro_->unary({config_.op, config_.first, config_.second}, operands.input<float>() + first,
                window.rows.size() * row_size, operands.output<float>() + first);
}

Status ScaleShiftKernel::validate(const Config& config) {
  OPDOCK_CHECK(validate_sizes({config.channels, config.inner}));
  return config.shape.validate();
}

void ScaleShiftKernel::configure(const Config& config) {
  config_ = config;
  micro_ = &float_microkernels();
  output_ = config.shape.extent<float>();
  const Extent terms = ImageShape{1, 1, 1, config.channels}.extent<float>();
  inputs_ = {output_, terms, terms};
  workload_.window = {{0, output_.rows}};
  workload_.cycles = 3.0 * config.shape.size() / micro_->lanes;
  workload_.row_wise = true;
}

void ScaleShiftKernel::run(const Operands& operands, const Window& window,
                           const ThreadInfo&) const {
  const auto& [shape, channels, inner, low, high] = config_;
  const Index first = window.rows.begin * shape.row_size();
  micro_->scale_shift(
      {operands.input<float>(1), operands.input<float>(2), channels, inner, low, high}, first,
      window.rows.size() * shape.row_size(), operands.input<float>() + first,
      operands.output<float>() + first);
}

template <class T>
void BasicBinaryKernel<T>::configure(Config config) {
  config_ = std::move(config);
  micro_ = &microkernels_for<T>();
  configure_shapes(config_.a_shape, config_.b_shape, config_.rows, sizeof(T), 2 * micro_->lanes);
  workload_.cycles = 3.0 * output_.bytes() / bytes_of<T>(lesser(micro_->lanes, run_size()));
}

template <class T>
void BasicBinaryKernel<T>::run(const Operands& operands, const Window& window,
                               const ThreadInfo& thread) const {
  for_each_runs<T>(operands, window, thread, [&](const BinaryRuns<T>& runs, T* output) {
    micro_->binary(config_.op, runs, config_.low, config_.high, output);
  });
}

template class BasicBinaryKernel<float>;
template class BasicBinaryKernel<Half>;

}  // namespace opdock
