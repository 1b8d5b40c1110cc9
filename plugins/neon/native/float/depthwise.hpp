#pragma once

#include <memory>

#include "float/conv_weights.hpp"
#include "float/epilogue.hpp"

namespace opdock {

/// Depthwise filters, one for each channel, in blocks of one vector of channels.
template <class T>
class BasicDepthwiseWeights {
 public:
  /// Fewer channels fill no vector. They run as a convolution with a group for each.
  static constexpr Index kFewestChannels = 16 / sizeof(T);

  explicit BasicDepthwiseWeights(const Filters& filters);
  /// For filters that the model computes, which each run has to `pack`.
  explicit BasicDepthwiseWeights(const ImageShape& shape);

  void pack(const float* filters, Range blocks, T* target) const;
  bool are_computed() const { return packed_.empty(); }
  Index blocks() const { return divide_up(shape_.batch, micro_->lanes); }
  const BasicFloatMicrokernels<T>& micro() const { return *micro_; }
  const ImageShape& shape() const { return shape_; }
  Index block_size() const { return shape_.height * shape_.width * micro_->lanes; }
  const T* block(Index index) const { return packed_.data() + index * block_size(); }

 private:
  const BasicFloatMicrokernels<T>* micro_;
  ImageShape shape_;
  DepthOrder order_;
  AlignedVector<T> packed_;
};

/// A depthwise convolution with a multiplier of one.
///
/// Inputs: the image, the epilogue's residual, and the filters if they are computed. Window: output
/// rows by vectors of channels, the last of which takes the channels that are left over.
template <class T>
class BasicDepthwiseKernel final : public Kernel {
 public:
  using Weights = BasicDepthwiseWeights<T>;
  struct Config {
    std::shared_ptr<const Weights> weights;
    Geometry geometry;
    Epilogue epilogue;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "depthwise"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;
  Range input_rows(Index input, Range output_rows) const override;

 private:
  Config config_;
  BasicEpilogue<T> epilogue_;
  /// A row for each set of output columns that is computed apart, less what varies from run to run.
  struct Phase {
    BasicDepthwiseRow<T> row;
    Index input_column;
    /// Whether two output rows can be computed together.
    bool pairs_rows;
  };

  void run_phase(const Operands& operands, const T* weights, Index phase, Index image, Range rows,
                 Range vectors) const;

  std::vector<Phase> phases_;
};

}  // namespace opdock
