// Winograd's F(4x4, 3x3): a tile of 4x4 outputs from 36 multiplications a pair of channels,
// instead of 144. The 6x6 inputs of a tile and each filter are turned into 36 points; a pointwise
// convolution with a group for each point multiplies them; its sums are turned back into pixels.
#pragma once

#include "core/choice.hpp"
#include "float/conv.hpp"

namespace opdock {

/// The points of 3x3 filters, packed.
class WinogradWeights {
 public:
  /// With fewer input or output channels, the transforms cost more than they save.
  static constexpr Index kFewestChannels = 8;

  explicit WinogradWeights(const Filters& filters);
  const ConvWeights& points() const { return points_; }

 private:
  ConvWeights points_;
};

/// A 3x3 convolution with no stride, dilation or groups.
///
/// Inputs: the image, and the epilogue's residual. Window: rows of tiles by panels of channels.
class WinogradKernel final : public Kernel {
 public:
  struct Config {
    std::shared_ptr<const WinogradWeights> weights;
    /// The same filters. An infinity or a NaN would spoil its whole tile, which is then computed
    /// again directly.
    std::shared_ptr<const ConvWeights> direct_weights;
    Geometry geometry;
    Epilogue epilogue;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "winograd"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;
  const ConvKernel& direct() const { return direct_; }

 private:
  /// Tiles of one image, numbered along its rows, with their points in the workspace.
  struct Batch {
    Index image;
    Range tiles;
    float* points;
    float* sums;
  };

  void transform_input(const Operands& operands, const Batch& batch) const;
  void multiply(const Batch& batch, Range panels) const;
  bool transform_output(const Operands& operands, const Batch& batch, Range panels) const;

  Config config_;
  ConvKernel direct_;
  const FloatMicrokernels* input_micro_ = nullptr;
  const FloatMicrokernels* output_micro_ = nullptr;
  Index tiles_down_ = 0;
  Index tiles_across_ = 0;
  Index batch_tiles_ = 0;
  DepthOrder depth_;
  std::vector<Index> tile_offsets_;
  std::vector<float> zero_bias_;
};

/// Winograd's kernel or the direct one, whichever costs less at these sizes.
class CheaperConvKernel final : public ChoosingKernel {
 public:
  using Config = WinogradKernel::Config;

  static Status validate(const Config& config) { return WinogradKernel::validate(config); }
  void configure(Config config);
};

}  // namespace opdock
