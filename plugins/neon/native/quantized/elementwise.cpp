#include "quantized/elementwise.hpp"

#include <cmath>

namespace opdock {
namespace {

/// A sum or a difference in fixed point, unless that could be off by more than a 30th of a step.
std::optional<WeightedSum> as_weighted_sum(BinaryOp op, const BinaryEncodings& encodings) {
  if (op != BinaryOp::add && op != BinaryOp::subtract) return {};
  const auto& [a, b, output] = encodings;
  const double a_steps = double{a.scale} / output.scale;
  const double b_steps = double{b.scale} / output.scale * (op == BinaryOp::add ? 1 : -1);
  const auto fits = [&](int shift) {
    return std::abs(std::ldexp(a_steps, shift)) < INT16_MAX &&
           std::abs(std::ldexp(b_steps, shift)) < INT16_MAX;
  };
  // Each weight is rounded by half a unit, and multiplies at most 255.
  constexpr int kLeastShift = 13, kMostShift = 22;
  if (!fits(kLeastShift)) return {};
  int shift = kMostShift;
  while (!fits(shift)) --shift;

  const auto a_weight = static_cast<std::int16_t>(std::lround(std::ldexp(a_steps, shift)));
  const auto b_weight = static_cast<std::int16_t>(std::lround(std::ldexp(b_steps, shift)));
  const double zeros = double{a.zero_point} * a_weight + double{b.zero_point} * b_weight;
  const double start = std::ldexp(output.zero_point + 0.5, shift) - zeros;
  return WeightedSum{a_weight, b_weight, static_cast<std::int32_t>(start), shift};
}

}  // namespace

void QuantizedBinaryKernel::configure(const Config& config) {
  op_ = config.op;
  encodings_ = {config.a, config.b, config.output};
  sum_ = as_weighted_sum(op_, encodings_);
  configure_shapes(config.a_shape, config.b_shape, config.rows, 1, kLongRun);
  workload_.cycles = (sum_ ? 3.0 : 8.0) * output_.bytes() / micro_->lanes;
}

void QuantizedBinaryKernel::run(const Operands& operands, const Window& window,
                                const ThreadInfo& thread) const {
  const auto combine = [&](const BinaryRuns<std::uint8_t>& runs, std::uint8_t* output) {
    if (sum_) return micro_->weighted_sum(runs, *sum_, encodings_, output);
    micro_->binary(op_, runs, encodings_, output);
  };
  for_each_runs<std::uint8_t>(operands, window, thread, combine);
}

}  // namespace opdock
