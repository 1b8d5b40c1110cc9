// Winograd's F(4x4, 3x3): a tile of 4x4 outputs from 36 multiplications a pair of channels,
// instead of 144. The 6x6 inputs of a tile and each filter are turned into 36 points; a pointwise
// convolution with a group for each point multiplies them; its sums are turned back into pixels.
//
// Every output of a tile is rounded as coarsely as the largest of the tile's inputs, even of those
// outside its own window: one pixel of -9999 would spoil its neighbours' neighbours. So a tile
// takes this way only if it is even, which is to say that each of its 3x3 windows holds a fair
// share of its energy. Any other tile is convolved directly, as is one whose sums are not finite.
//
// The points of a filter take four times its memory, so only those of small layers are stored.
// A large layer's are made anew for each batch of tiles, a block at a time, from the weights that
// the direct convolution has packed. That costs little more than fetching stored ones would, and
// needs a multiple of four input channels.
#pragma once

#include <optional>

#include "core/choice.hpp"
#include "float/conv.hpp"

namespace opdock {

/// What Winograd's method needs of 3x3 filters, beside their direct packing.
class WinogradWeights {
 public:
  /// Whether the method can pay for a layer with so many output and input channels.
  static bool suit(Index outputs, Index depth);

  explicit WinogradWeights(const Filters& filters);
  /// Packed, or none for a large layer.
  const std::optional<ConvWeights>& points() const { return points_; }
  /// How much the square of a value in each input channel counts in the energy of the outputs.
  const std::vector<float>& gains() const { return gains_; }

 private:
  std::optional<ConvWeights> points_;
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
  static constexpr Index kMostBatchTiles = 96;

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
    /// Of all the output channels if the filters' points are stored, and else of one panel.
    float* sums;
    /// Room for the points of one block of filters.
    float* filters;
    /// Room for the pixels of one tile.
    float* spare;
  };

  Place place_of(Index tile) const;
  /// A tile's pixels. They are copied to `spare` if some are padding, or if `always_copy`.
  WinogradPixels pixels_at(const Operands& operands, Place place, float* spare,
                           bool always_copy = false) const;
  FloatOutput output_at(const Operands& operands, Place place, Index row = 0) const;
  void multiply_stored(const Batch& batch, Range panels) const;
  void transform_and_multiply(const Batch& batch, Index panel) const;
  /// The batch's sums start at `first_channel`.
  void transform_output(const Operands& operands, const Batch& batch, Range panels,
                        Index first_channel) const;
  void convolve_directly(const Operands& operands, Place place, Range panels, float* spare) const;

  Config config_;
  const FloatMicrokernels* input_micro_ = nullptr;
  const FloatMicrokernels* output_micro_ = nullptr;
  Index tiles_down_ = 0;
  Index tiles_across_ = 0;
  Index batch_tiles_ = 0;
  Index sum_channels_ = 0;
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
