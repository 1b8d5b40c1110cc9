#include "float/recurrent.hpp"

#include <algorithm>
#include <cstdint>

#include "float/subnormals.hpp"

namespace opdock {
namespace {

PackedProductKernel::Config hybrid_product(Index batch, std::shared_ptr<PackedWeights> weights,
                                           Index channels) {
  return {std::move(weights), batch, true, {std::vector<float>(channels), {}, {}, channels}};
}

}  // namespace

Status RecurrentKernel::validate_sequence(Index times, Index batch, const Layer& layer) {
  constexpr Index kMostGates = 4;
  OPDOCK_CHECK(validate_sizes({batch, layer.size}));
  return validate_counts({times, batch, kMostGates, layer.size});
}

ConvKernel::Config RecurrentKernel::product(Index batch, const Layer& layer, Weights weights,
                                            Index gates, std::vector<float> bias, bool adds) {
  const Index channels = gates * layer.size;
  const Geometry geometry{{1, batch, 1, layer.size}, {1, batch, 1, channels}, {}, {}};
  if (weights && bias.empty()) bias.resize(weights->shape().batch);
  return {std::move(weights), geometry, {std::move(bias), {}, {}, adds ? channels : 0}};
}

Status RecurrentKernel::validate_recurrent_product(Index batch, const Layer& layer,
                                                   const AnyWeights& weights, Index gates) {
  if (const auto* floats = std::get_if<0>(&weights)) {
    return ConvKernel::validate(product(batch, layer, *floats, gates, {}, true));
  }
  const auto& codes = std::get<1>(weights);
  OPDOCK_REQUIRE(codes && codes->depth() == layer.size && codes->channels() == gates * layer.size,
                 "the weights do not fit the state");
  return PackedProductKernel::validate(hybrid_product(batch, codes, codes->channels()));
}

void RecurrentKernel::configure_recurrent_product(const AnyWeights& weights) {
  if (const auto* floats = std::get_if<0>(&weights)) {
    recurrent_product_ =
        make_kernel<ConvKernel>(product(batch_, layer_, *floats, gates_, {}, true));
    return;
  }
  recurrent_product_ = make_kernel<PackedProductKernel>(
      hybrid_product(batch_, std::get<1>(weights), gates_ * layer_.size));
  workload_.workspace_bytes += recurrent_product_->workload().workspace_bytes;
}

void RecurrentKernel::configure_sequence(Index times, Index batch, const Layer& layer, Index gates,
                                         Index states) {
  times_ = times;
  batch_ = batch;
  layer_ = layer;
  gates_ = gates;
  states_ = states;
  const Index size = layer.size;
  inputs_ = {ImageShape{times, batch, gates, size}.extent<float>()};
  inputs_.resize(1 + states, ImageShape{1, batch, 1, size}.extent<float>());
  if (layer.has_lengths) inputs_.push_back(ImageShape{1, batch, 1, 1}.extent<std::int64_t>());
  output_ = ImageShape{times + states, batch, 1, size}.extent<float>();
  workload_.window = {{0, batch}};
  workload_.cycles = 1.0 * times * batch * gates * size * (size + 20) / micro_->lanes;
  workload_.weight_bytes = bytes_of<float>(gates * size * size);
  gate_bytes_ = round_up(bytes_of<float>(batch * gates * size), kCacheLine);
  workload_.workspace_bytes = gate_bytes_;
}

void RecurrentKernel::run(const Operands& operands, const Window& window,
                          const ThreadInfo& thread) const {
  [[maybe_unused]] const FlushedSubnormals flushed;
  const Index size = layer_.size, state_size = batch_ * size;
  const auto copy_rows = [size](const float* source, Range rows, float* target) {
    std::copy_n(source + rows.begin * size, rows.size() * size, target + rows.begin * size);
  };
  const auto length_of = [&](Index row) -> std::int64_t {
    return layer_.has_lengths ? operands.input<std::int64_t>(1 + states_)[row] : times_;
  };
  for (Index row = window.rows.begin; row < window.rows.end; ++row) {
    if (length_of(row) < 0 || length_of(row) > times_) {
      return thread.fault->store("a sequence length is not between 0 and the number of steps");
    }
  }

  // The states live where they will end up.
  float* states = operands.output<float>() + times_ * state_size;
  for (Index state = 0; state < states_; ++state) {
    copy_rows(operands.input<float>(1 + state), window.rows, states + state * state_size);
  }
  for (Index done = 0; done < times_; ++done) {
    const Index time = layer_.reverse ? times_ - 1 - done : done;
    const float* from_input = operands.input<float>() + time * gates_ * state_size;
    float* hidden = operands.output<float>() + time * state_size;
    // Neighbouring rows whose sequences are still running advance together. The row after them has
    // ended, and gives zeros.
    for (Index row = window.rows.begin; row < window.rows.end; ++row) {
      Range rows{row, row};
      while (row < window.rows.end && time < length_of(row)) rows.end = ++row;
      if (row < window.rows.end) std::fill_n(hidden + row * size, size, 0.0f);
      if (rows.empty()) continue;
      advance({rows, from_input, states, hidden, states + state_size, thread.workspace_as<float>(),
               thread.workspace + gate_bytes_});
      copy_rows(hidden, rows, states);
    }
  }
}

void RecurrentKernel::multiply(const Kernel& product, const TimeStep& step, const float* input,
                               const float* residual, float* output) {
  const void* inputs[] = {input, residual};
  product.run({inputs, output}, {step.rows, product.workload().window.columns}, {step.workspace});
}

void RecurrentKernel::apply(UnaryFunction function, float* values, Index count) const {
  micro_->unary(function, values, count * layer_.size, values);
}

void RecurrentKernel::combine(BinaryOp op, const float* a, const float* b, float* output,
                              float bound) const {
  micro_->binary(op, {{a, 0, false}, {b, 0, false}, 1, layer_.size}, -bound, bound, output);
}

Status RnnKernel::validate(const Config& config) {
  OPDOCK_CHECK(validate_sequence(config.times, config.batch, config.layer));
  return validate_recurrent_product(config.batch, config.layer, config.weights, 1);
}

void RnnKernel::configure(const Config& config) {
  configure_sequence(config.times, config.batch, config.layer, 1, 1);
  configure_recurrent_product(config.weights);
  nonlinearity_ = config.nonlinearity;
}

void RnnKernel::advance(const TimeStep& step) const {
  multiply(*recurrent_product_, step, step.previous, step.from_input, step.hidden);
  apply(nonlinearity_, step.hidden + step.rows.begin * layer_.size, step.rows.size());
}

Status LstmKernel::validate(const Config& config) {
  OPDOCK_CHECK(validate_sequence(config.times, config.batch, config.layer));
  return validate_recurrent_product(config.batch, config.layer, config.weights, 4);
}

void LstmKernel::configure(Config config) {
  configure_sequence(config.times, config.batch, config.layer, 4, 2);
  configure_recurrent_product(config.weights);
  config_ = std::move(config);
}

void LstmKernel::advance(const TimeStep& step) const {
  const Index size = layer_.size;
  multiply(*recurrent_product_, step, step.previous, step.from_input, step.gates);
  for (Index row = step.rows.begin; row < step.rows.end; ++row) {
    float *input_gate = step.gates + row * 4 * size, *forget_gate = input_gate + size;
    float *candidate = forget_gate + size, *output_gate = candidate + size,
          *cell = step.cell + row * size;
    apply(config_.gate, input_gate, 2);
    apply(config_.candidate, candidate);
    apply(config_.gate, output_gate);
    combine(BinaryOp::multiply, input_gate, candidate, input_gate);
    combine(BinaryOp::multiply, forget_gate, cell, forget_gate);
    combine(BinaryOp::add, input_gate, forget_gate, cell, config_.cell_clip);
    micro_->unary(config_.squash, cell, size, candidate);
    combine(BinaryOp::multiply, output_gate, candidate, step.hidden + row * size);
  }
}

ConvKernel::Config GruKernel::gate_product(const Config& config) {
  return product(config.batch, config.layer, config.gate_weights, 2, {}, false);
}

ConvKernel::Config GruKernel::candidate_product(const Config& config) {
  return product(config.batch, config.layer, config.candidate_weights, 1, config.candidate_bias,
                 false);
}

Status GruKernel::validate(const Config& config) {
  OPDOCK_CHECK(validate_sequence(config.times, config.batch, config.layer));
  OPDOCK_CHECK(ConvKernel::validate(gate_product(config)));
  return ConvKernel::validate(candidate_product(config));
}

void GruKernel::configure(Config config) {
  configure_sequence(config.times, config.batch, config.layer, 3, 1);
  gate_product_.configure(gate_product(config));
  candidate_product_.configure(candidate_product(config));
  config_ = std::move(config);
}

void GruKernel::advance(const TimeStep& step) const {
  const Index size = layer_.size;
  const bool reset_after = config_.reset_after;
  float* candidates = step.gates + batch_ * 2 * size;
  multiply(gate_product_, step, step.previous, nullptr, step.gates);
  for (Index row = step.rows.begin; row < step.rows.end; ++row) {
    float *update = step.gates + row * 2 * size, *reset = update + size;
    combine(BinaryOp::add, update, step.from_input + row * 3 * size, update);
    combine(BinaryOp::add, reset, step.from_input + (row * 3 + 1) * size, reset);
    apply(config_.gate, update, 2);
    if (reset_after) continue;
    combine(BinaryOp::multiply, reset, step.previous + row * size, step.hidden + row * size);
  }
  multiply(candidate_product_, step, reset_after ? step.previous : step.hidden, nullptr,
           candidates);
  for (Index row = step.rows.begin; row < step.rows.end; ++row) {
    const float *update = step.gates + row * 2 * size, *reset = update + size;
    float *candidate = candidates + row * size, *hidden = step.hidden + row * size;
    if (reset_after) combine(BinaryOp::multiply, reset, candidate, candidate);
    combine(BinaryOp::add, candidate, step.from_input + (row * 3 + 2) * size, candidate);
    apply(config_.candidate, candidate);
    // hidden = candidate + update * (previous - candidate)
    combine(BinaryOp::subtract, step.previous + row * size, candidate, hidden);
    combine(BinaryOp::multiply, update, hidden, hidden);
    combine(BinaryOp::add, candidate, hidden, hidden);
  }
}

}  // namespace opdock
