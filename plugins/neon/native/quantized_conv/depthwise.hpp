#pragma once

#include <memory>
#include <vector>

#include "quantized_conv/requantization.hpp"

namespace opdock {

/// An 8-bit depthwise convolution with a multiplier of one.
///
/// A block of the input is first staged as words: one for each channel of each pixel, holding the
/// values of the window's next rows too. The dense product's instructions then serve any window.
///
/// Window: output rows by chunks of channels.
class QuantizedDepthwiseKernel final : public Kernel {
 public:
  struct Config {
    std::shared_ptr<const QuantizedDepthwiseWeights> weights;
    Geometry geometry;
    Requantization requantization;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "quantized_depthwise"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;
  Range input_rows(Index, Range rows) const override { return config_.geometry.input_rows(rows); }

 private:
  /// Output pixels of one image that are staged together.
  struct Block {
    Index image;
    Range rows;
    Range columns;
  };

  Index staged_rows(Index output_rows) const;
  void choose_block();
  void lay_out_block();
  void stage(const std::uint8_t* input, const Block& block, Range channels,
             std::uint8_t* target) const;
  void pad_columns(const Block& block, std::uint8_t* target) const;
  void run_block(const Operands& operands, const Block& block, Range chunks,
                 std::uint8_t* staged) const;

  Config config_;
  Index block_rows_ = 1;
  Index block_columns_ = 1;
  /// Word w of a column of output row r lies in staged row `r * row_step_ + w * word_step_`.
  Index row_step_ = 1;
  Index word_step_ = 1;
  /// The input row that each staged row starts with, counted from the block's first.
  std::vector<Index> first_rows_;
  Index staged_pixel_bytes_ = 0;
  Index staged_row_bytes_ = 0;
  std::vector<Index> offsets_;
  std::vector<Index> taps_;
  /// A row of padding, as stored and as staged.
  std::vector<std::uint8_t> zeros_;
  std::vector<std::uint8_t> staged_zeros_;
};

}  // namespace opdock
