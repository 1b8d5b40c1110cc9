// Recurrent layers. What the input adds to the gates is one product for all times, made beforehand.
#pragma once

#include <variant>

#include "float/conv.hpp"
#include "packed/product.hpp"

namespace opdock {

/// Inputs: the input's part of the gates [times, batch, gates * size], then the states, each
/// [batch, size], then any lengths as int64 [batch]. Output: [times + states, batch, size], the
/// hidden state at each time and then the last states. Window: the batch.
class RecurrentKernel : public Kernel {
 public:
  struct Layer {
    Index size;
    bool reverse;
    /// Past its length, a sequence keeps its state and gives zeros.
    bool has_lengths;
  };

  /// Packed weights are those of a hybrid layer, and meet a hidden state that is rounded to 8 bits.
  using AnyWeights = std::variant<std::shared_ptr<ConvWeights>, std::shared_ptr<PackedWeights>>;

  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 protected:
  using Weights = std::shared_ptr<const ConvWeights>;

  /// The arrays of one time. Each starts at the first row of the batch.
  struct TimeStep {
    Range rows;
    /// The input's part of the gates.
    const float* from_input;
    const float* previous;
    float* hidden;
    float* cell;
    /// Room for all gates.
    float* gates;
    /// Room for a product.
    std::byte* workspace;
  };

  /// hidden @ weights.T + bias, for `gates` gates; plus a residual if `adds`.
  static ConvKernel::Config product(Index batch, const Layer& layer, Weights weights, Index gates,
                                    std::vector<float> bias, bool adds);
  /// The recurrent product is that for all gates at once, added to the input's part of them.
  static Status validate_recurrent_product(Index batch, const Layer&, const AnyWeights&,
                                           Index gates);
  void configure_recurrent_product(const AnyWeights& weights);
  static Status validate_sequence(Index times, Index batch, const Layer& layer);
  void configure_sequence(Index times, Index batch, const Layer& layer, Index gates, Index states);
  virtual void advance(const TimeStep& step) const = 0;

  static void multiply(const Kernel& product, const TimeStep& step, const float* input,
                       const float* residual, float* output);
  /// Applies `function` in place to `count` neighbouring gates or states of one row.
  void apply(UnaryFunction function, float* values, Index count = 1) const;
  /// Combines two gates or states of one row, and clamps the result to `bound` on both sides.
  void combine(BinaryOp op, const float* a, const float* b, float* output,
               float bound = __builtin_inff()) const;

  const FloatMicrokernels* micro_ = &float_microkernels();
  Index batch_ = 0;
  Layer layer_{};
  std::shared_ptr<const Kernel> recurrent_product_;

 private:
  Index times_ = 0;
  Index gates_ = 0;
  Index states_ = 0;
  Index gate_bytes_ = 0;
};

/// hidden = nonlinearity(the one gate)
class RnnKernel final : public RecurrentKernel {
 public:
  struct Config {
    Index times;
    Index batch;
    Layer layer;
    AnyWeights weights;
    UnaryFunction nonlinearity;
  };

  static Status validate(const Config& config);
  void configure(const Config& config);
  const char* name() const override { return "rnn"; }

 private:
  void advance(const TimeStep& step) const override;

  UnaryFunction nonlinearity_{};
};

/// The gates are input, forget, candidate and output; the states are hidden and cell.
class LstmKernel final : public RecurrentKernel {
 public:
  struct Config {
    Index times;
    Index batch;
    Layer layer;
    AnyWeights weights;
    /// The nonlinearities of the gates, of the candidate, and of the cell on its way out.
    UnaryFunction gate;
    UnaryFunction candidate;
    UnaryFunction squash;
    float cell_clip;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "lstm"; }

 private:
  void advance(const TimeStep& step) const override;

  Config config_;
};

/// The gates are update, reset and candidate.
class GruKernel final : public RecurrentKernel {
 public:
  struct Config {
    Index times;
    Index batch;
    Layer layer;
    /// Of the first two gates, and of the candidate.
    Weights gate_weights;
    Weights candidate_weights;
    std::vector<float> candidate_bias;
    UnaryFunction gate;
    UnaryFunction candidate;
    /// Whether the reset gate scales the candidate's product, and not the state that goes into it.
    bool reset_after;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "gru"; }

 private:
  static ConvKernel::Config gate_product(const Config& config);
  static ConvKernel::Config candidate_product(const Config& config);
  void advance(const TimeStep& step) const override;

  Config config_;
  ConvKernel gate_product_;
  ConvKernel candidate_product_;
};

}  // namespace opdock
