// Winograd's F(4x4, 3x3) for 8-bit convolutions, on processors without dot products of bytes.
//
// As in float32 (see float/winograd.hpp), the 6x6 inputs of a tile of 4x4 outputs become 36 points,
// as does each filter, and one matrix product for each point takes a quarter of the multiplies.
// Here nothing is rounded, and the results are those of the direct method to the bit:
//
// - The points of bytes fit 16 bits. So do those of the filters, when they are taken 24 times too
//   large along each axis to make them whole numbers.
// - The products and the output transform may wrap around, and still give 576 times the true sum
//   modulo 2^32. Dividing by 576 takes six bits from the top, so that sum must fit 26.
//
// The last tile of each axis overlaps its neighbour, so edges need no code of their own.
#pragma once

#include "quantized_conv/conv.hpp"

namespace opdock {

class QuantizedWinogradWeights final : public PackedFilters {
 public:
  /// Whether the method is exact for these filters, and faster on an image that is large enough.
  static bool suit(const QuantizedConvWeights& direct);

  explicit QuantizedWinogradWeights(const ByteFilters& filters);

  /// The room that one point of a tile takes: its values, and then its sums.
  Index point_values() const { return round_up(shape_.channels, 2 * micro_->lanes); }
  Index point_sums() const { return round_up(shape_.batch, WinogradProducts::kChannelStep); }
  /// The values that the product takes from a point.
  Index depth() const { return round_up(shape_.channels, micro_->depth_step); }

 private:
  static bool are_exact(const PackedFilters& filters);
};

/// Window: rows of tiles.
class QuantizedWinogradKernel final : public Kernel {
 public:
  struct Config {
    std::shared_ptr<const QuantizedWinogradWeights> weights;
    Geometry geometry;
    Requantization requantization;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "quantized_winograd"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  void stage(const std::uint8_t* image, Range output_rows, std::uint8_t* band) const;
  void run_band(const Operands& operands, Index image, Range tile_rows,
                std::uint8_t* workspace) const;

  Config config_;
  PaddedBand band_;
  Index tiles_down_ = 0;
  Index tiles_across_ = 0;
  /// The rows of tiles that are staged together, and the tiles that are multiplied together.
  Index band_tile_rows_ = 0;
  Index batch_tiles_ = 0;
  /// The workspace holds the points of a batch, their sums, and the staged band.
  Index points_bytes_ = 0;
  Index sums_bytes_ = 0;
  std::vector<Index> tile_offsets_;
  std::vector<Index> steps_;
  std::vector<std::int32_t> zero_starts_;
};

/// Winograd's method or the direct one, whichever is cheaper for the image.
class CheaperQuantizedConvKernel final : public ChoosingKernel {
 public:
  struct Config {
    std::shared_ptr<const QuantizedWinogradWeights> weights;
    std::shared_ptr<const QuantizedConvWeights> direct_weights;
    Geometry geometry;
    Requantization requantization;
  };

  static Status validate(const Config& config) {
    return QuantizedConvKernel::validate(
        {config.direct_weights, config.geometry, config.requantization});
  }
  void configure(Config config);
};

}  // namespace opdock
