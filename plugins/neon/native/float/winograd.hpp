// Winograd's F(4x4, 3x3): a tile of 4x4 outputs from 36 multiplications a pair of channels,
// instead of 144. The 6x6 inputs of a tile and each filter are turned into 36 points; a pointwise
// convolution with a group for each point multiplies them; its sums are turned back into pixels.
//
// Every output of a tile is rounded as coarsely as the largest of the tile's inputs, even of those
// outside its own window: one pixel of -9999 would spoil its neighbours' neighbours. So a tile
// takes this way only if it is even, which is to say that each of its 3x3 windows holds a fair
// share of its energy. Any other tile is convolved directly, as is one whose sums are not finite.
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
  /// How much the square of a value in each input channel counts in the energy of the outputs.
  const std::vector<float>& gains() const { return gains_; }

 private:
  ConvWeights points_;
  std::vector<float> gains_;
};

/// A 3x3 convolution with no stride, dilation or groups.
///
/// Inputs: the image, and the epilogue's residual. Window: rows of tiles by panels of channels.
class WinogradKernel final : public Kernel {
 public:
  struct Config {
    std::shared_ptr<const WinogradWeights> weights;
    /// The same filters.
    std::shared_ptr<const ConvWeights> direct_weights;
    Geometry geometry;
    Epilogue epilogue;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "winograd"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  static constexpr Index kMostBatchTiles = 24;

  /// Tiles are numbered along the rows of each image in turn. This is where one lies.
  struct Place {
    Index image;
    Index top;
    Index left;
  };

  /// Even tiles, with their points and their sums in the workspace.
  struct Batch {
    std::array<Place, kMostBatchTiles> places;
    Index count;
    float* points;
    float* sums;
    /// Room for the pixels of one tile.
    float* spare;
  };

  Place place_of(Index tile) const;
  /// A tile's pixels. They are copied to `spare` if some are padding, or if `always_copy`.
  WinogradPixels pixels_at(const Operands& operands, Place place, float* spare,
                           bool always_copy = false) const;
  FloatOutput output_at(const Operands& operands, Place place, Index row = 0) const;
  void multiply(const Batch& batch, Range panels) const;
  void transform_output(const Operands& operands, const Batch& batch, Range panels) const;
  void convolve_directly(const Operands& operands, Place place, Range panels, float* spare) const;

  Config config_;
  const FloatMicrokernels* input_micro_ = nullptr;
  const FloatMicrokernels* output_micro_ = nullptr;
  Index tiles_down_ = 0;
  Index tiles_across_ = 0;
  Index batch_tiles_ = 0;
  DepthOrder depth_;
  std::vector<Index> tile_offsets_;
  std::vector<float> zero_bias_;
  /// For a direct convolution of the spare tile.
  DepthOrder direct_depth_;
  std::vector<Index> pixel_offsets_;
};

/// Winograd's kernel or the direct one, whichever costs less at these sizes.
class CheaperConvKernel final : public ChoosingKernel {
 public:
  using Config = WinogradKernel::Config;

  static Status validate(const Config& config) { return WinogradKernel::validate(config); }
  void configure(const Config& config);
};

}  // namespace opdock
