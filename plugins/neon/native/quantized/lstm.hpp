#pragma once

#include "float/recurrent.hpp"
#include "quantized/fixed_point.hpp"

namespace opdock {

/// TFLite's integer LSTM, to the last bit: 8-bit weights and values, 16-bit gates and cell.
///
/// Every operand holds integers as floats, less their zero points, so that the float product
/// serves. That is exact, since the caller has checked that no sum can pass 2^24.
class IntegerLstmKernel final : public RecurrentKernel {
 public:
  struct Scaling {
    /// For each row of the weights: its bias, and the factors that turn the sums of the input and
    /// of the hidden state into a gate's steps.
    std::vector<std::int32_t> bias;
    std::vector<float> input_factors;
    std::vector<float> hidden_factors;
    /// The cell's bits of fraction, and the bounds of its integers.
    int cell_bits;
    std::array<Index, 2> cell_bounds;
    /// From a product with 30 bits of fraction to the hidden state, and that state's bounds.
    float output_factor;
    std::array<Index, 2> hidden_bounds;
  };

  struct Config {
    Index times;
    Index batch;
    Layer layer;
    Weights weights;
    std::shared_ptr<const Scaling> scaling;
  };

  static Status validate(const Config& config);
  void configure(const Config& config);
  const char* name() const override { return "integer_lstm"; }

 private:
  struct GateRow {
    Index bias;
    fixed_point::Multiplier input;
    fixed_point::Multiplier hidden;
  };

  static ConvKernel::Config recall(const Config& config);
  void advance(const TimeStep& step) const override;

  ConvKernel recall_;
  std::shared_ptr<const Scaling> scaling_;
  std::vector<GateRow> gate_rows_;
  fixed_point::Multiplier to_hidden_{0};
  const std::int16_t* sigmoid_ = nullptr;
  const std::int16_t* gate_tanh_ = nullptr;
  const std::int16_t* cell_tanh_ = nullptr;
};

}  // namespace opdock
