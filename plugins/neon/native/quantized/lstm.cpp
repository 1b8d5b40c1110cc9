#include "quantized/lstm.hpp"

namespace opdock {

using namespace fixed_point;

ConvKernel::Config IntegerLstmKernel::recall(const Config& config) {
  return product(config.batch, config.layer, config.weights, 4, {}, false);
}

Status IntegerLstmKernel::validate(const Config& config) {
  OPDOCK_CHECK(validate_sequence(config.times, config.batch, config.layer));
  OPDOCK_REQUIRE(config.scaling != nullptr, "an integer LSTM needs its scaling");
  const Scaling& scaling = *config.scaling;
  const Index rows = 4 * config.layer.size;
  OPDOCK_REQUIRE(length(scaling.bias) == rows && length(scaling.input_factors) == rows &&
                     length(scaling.hidden_factors) == rows,
                 "the scaling does not fit the gates");
  OPDOCK_REQUIRE(
      scaling.cell_bits >= 15 - kMostWholeBits && scaling.cell_bits <= 15 - kFewestWholeBits,
      "the cell's scale is out of range");
  for (const Index bound : scaling.cell_bounds) {
    OPDOCK_REQUIRE(bound == saturated<std::int16_t>(bound), "the cell has 16 bits");
  }
  return ConvKernel::validate(recall(config));
}

void IntegerLstmKernel::configure(const Config& config) {
  configure_sequence(config.times, config.batch, config.layer, 4, 2);
  workload_.cycles += 60.0 * static_cast<double>(config.times * config.batch * config.layer.size);
  recall_.configure(recall(config));
  scaling_ = config.scaling;
  for (Index row = 0; row < length(scaling_->bias); ++row) {
    gate_rows_.push_back({scaling_->bias[row], Multiplier(scaling_->input_factors[row]),
                          Multiplier(scaling_->hidden_factors[row])});
  }
  to_hidden_ = Multiplier(scaling_->output_factor);
  sigmoid_ = sigmoid_table();
  gate_tanh_ = tanh_table(kGateWholeBits);
  cell_tanh_ = tanh_table(15 - scaling_->cell_bits);
}

void IntegerLstmKernel::advance(const TimeStep& step) const {
  const Index size = layer_.size;
  const Scaling& scaling = *scaling_;
  multiply(recall_, step, step.previous, nullptr, step.gates);
  for (Index row = step.rows.begin; row < step.rows.end; ++row) {
    const float *driven = step.from_input + row * 4 * size, *recalled = step.gates + row * 4 * size;
    const auto gate = [&](Index at) {
      const GateRow& terms = gate_rows_[at];
      const Wide from_input = terms.input(static_cast<Wide>(driven[at]) + terms.bias);
      const Wide from_hidden = terms.hidden(static_cast<Wide>(recalled[at]));
      return saturated<std::int16_t>(saturated<std::int16_t>(from_input) + from_hidden);
    };
    float *cells = step.cell + row * size, *hidden = step.hidden + row * size;
    for (Index at = 0; at < size; ++at) {
      const Wide admit = sigmoid_[gate(at)], forget = sigmoid_[gate(size + at)];
      const Wide candidate = gate_tanh_[gate(2 * size + at)], emit = sigmoid_[gate(3 * size + at)];
      const Wide kept = shifted_down(forget * static_cast<Wide>(cells[at]), 15);
      const Wide admitted = shifted_down(admit * candidate, 30 - scaling.cell_bits);
      const Wide cell =
          std::clamp<Wide>(kept + admitted, scaling.cell_bounds[0], scaling.cell_bounds[1]);
      const Wide emitted = to_hidden_(emit * cell_tanh_[cell]);
      cells[at] = static_cast<float>(cell);
      hidden[at] = static_cast<float>(
          std::clamp<Wide>(emitted, scaling.hidden_bounds[0], scaling.hidden_bounds[1]));
    }
  }
}

}  // namespace opdock
