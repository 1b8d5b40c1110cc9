#pragma once

#include <vector>

#include "core/broadcast.hpp"
#include "float/microkernels.hpp"

namespace opdock {

/// A function of each element. Window: rows of the image.
class UnaryKernel final : public Kernel {
 public:
  struct Config {
    ImageShape shape;
    UnaryOp op;
    /// See UnaryFunction.
    float first;
    float second;
  };

  static Status validate(const Config& config) { return config.shape.validate(); }
  void configure(Config config);
  const char* name() const override { return "unary"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  const FloatMicrokernels* micro_ = nullptr;
  Config config_;
};

/// x * scale + shift, and then a clamp: see ScaleShift. Window: rows of the image.
class ScaleShiftKernel final : public Kernel {
 public:
  struct Config {
    ImageShape shape;
    Index channels;
    Index inner;
    float low;
    float high;
  };

  static Status validate(const Config& config);
  void configure(const Config& config);
  const char* name() const override { return "scale_shift"; }
  Range input_rows(Index input, Range rows) const override {
    return input == 0 ? rows : Range{0, 1};
  }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  const FloatMicrokernels* micro_ = nullptr;
  Config config_;
};

/// A function of two tensors; then a clamp.
template <class T>
class BasicBinaryKernel final : public BroadcastKernel {
 public:
  struct Config {
    BinaryOp op;
    std::vector<Index> a_shape;
    std::vector<Index> b_shape;
    Index rows;
    float low;
    float high;
  };

  static Status validate(const Config& config) {
    return validate_shapes(config.a_shape, config.b_shape, config.rows);
  }
  void configure(Config config);
  const char* name() const override { return "binary"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  const BasicFloatMicrokernels<T>* micro_ = nullptr;
  Config config_;
};

}  // namespace opdock
