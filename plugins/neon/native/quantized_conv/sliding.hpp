#pragma once

#include <memory>
#include <vector>

#include "quantized_conv/requantization.hpp"

namespace opdock {

/// Depthwise filters for SlidingDepthwiseKernel, in strips of channels.
class SlidingWeights final : public PackedFilters {
 public:
  explicit SlidingWeights(const ByteFilters& filters);

  /// They have no starts and no multipliers yet. The last may overlap its neighbour.
  const std::vector<SlidingStrip>& strips() const { return strips_; }
  /// The sums that a strip has, and the channel of each.
  Index strip_lanes() const { return 4 * micro_->lanes / micro_->value_bytes; }
  Index channel_of(const SlidingStrip& strip, Index lane) const;

 private:
  void cut_into_strips();
  /// Appends one pass of the strip's weights, and takes it from `rest`.
  void pack_pass(std::vector<std::int16_t>& rest);

  std::vector<SlidingStrip> strips_;
};

/// The common 8-bit depthwise convolutions. It needs no staging, and takes half the time of
/// QuantizedDepthwiseKernel.
///
/// Window: output rows.
class SlidingDepthwiseKernel final : public Kernel {
 public:
  struct Config {
    std::shared_ptr<const SlidingWeights> weights;
    Geometry geometry;
    Requantization requantization;
  };

  /// Whether it serves these filters, with this stride and dilation along the rows.
  static bool suits(const ImageShape& filters, Index stride, Index dilation);

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "sliding_depthwise"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;
  Range input_rows(Index, Range rows) const override { return config_.geometry.input_rows(rows); }

 private:
  /// With a dilation of d, every dth column makes an image of its own: a phase.
  void run_phase(const std::uint8_t* image, std::uint8_t* result, Range rows, Index phase) const;

  Config config_;
  std::vector<SlidingStrip> strips_;
  AlignedVector<std::int32_t> starts_;
  AlignedVector<float> multipliers_;
  /// A row of padding.
  std::vector<std::uint8_t> zeros_;
};

}  // namespace opdock
