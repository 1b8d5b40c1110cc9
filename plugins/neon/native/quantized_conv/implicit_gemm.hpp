#pragma once

#include <utility>
#include <vector>

#include "core/padded_band.hpp"
#include "quantized_conv/weights.hpp"

namespace opdock {

/// A dense convolution as a matrix product, without the copies of im2col. The input is staged a
/// block at a time, and each output pixel reads its window there through a table of offsets.
///
/// A block of a pointwise convolution is any run of pixels. That of any other is a band of whole
/// output rows, staged with its padding. The workspace starts with the staged block. After it come
/// the pixels' terms or a widened panel, if the weights need either.
class ImplicitGemm {
 public:
  static Status validate(const QuantizedConvWeights* weights, const Geometry& geometry);

  ImplicitGemm() = default;

  /// Neighbouring bands both stage the rows that they share. So that this costs little, a band is
  /// at least `least_band` times as high as the window.
  ImplicitGemm(const QuantizedConvWeights& weights, const Geometry& geometry, Index least_band);

  /// Its window is output rows by panels of channels.
  Workload workload() const;

  /// The most values that one call of `pad` is asked for.
  Index most_padding() const { return band_rows_ > 0 ? band_.row_size() : 0; }

  /// `stage(first, count, target)` stages a run of the input's elements, and `pad(count, target)`
  /// so many zeros. `output` is that of the whole tensor.
  template <class Stage, class Pad>
  void run(const Window& window, std::uint8_t* workspace, const ProductOutput& output, Stage stage,
           Pad pad) const {
    const ImageShape &input = geometry_.input, &result = geometry_.output;
    if (band_rows_ == 0) {
      return for_each_piece(pixels_of(window.rows), block_pixels_, [&](Range block) {
        stage(block.begin * input.channels, block.size() * input.channels, workspace);
        multiply(workspace, workspace, block, window.columns, output);
      });
    }
    const Index value_bytes = weights_->micro().value_bytes;
    for_each_image(window.rows, result.height, [&](Index image, Range rows) {
      const Index top = image * result.height, start = image * input.height * input.row_size();
      for_each_piece(rows, band_rows_, [&](Range band) {
        std::uint8_t* end = workspace;
        const auto claim = [&](Index count) {
          return std::exchange(end, end + count * value_bytes);
        };
        band_.walk(
            band, [&](Index count) { pad(count, claim(count)); },
            [&](Index first, Index count) { stage(start + first, count, claim(count)); });
        multiply(workspace, workspace, pixels_of({top + band.begin, top + band.end}),
                 window.columns, output);
      });
    });
  }

  /// Whether an input that is stored as the product's values needs no staging. The product must
  /// then read nothing beyond it.
  bool can_run_in_place() const;
  void run_in_place(const Window& window, const std::uint8_t* input,
                    const ProductOutput& output) const;

 private:
  void lay_out_block(Index row_values);
  Range pixels_of(Range rows) const {
    return {rows.begin * geometry_.output.width, rows.end * geometry_.output.width};
  }
  void multiply(const std::uint8_t* values, std::uint8_t* workspace, Range pixels, Range panels,
                ProductOutput output) const;

  const QuantizedConvWeights* weights_ = nullptr;
  Geometry geometry_;
  Index block_pixels_ = 0;
  /// The output rows of a block, or zero if the convolution is pointwise.
  Index band_rows_ = 0;
  PaddedBand band_;
  /// Where each pixel's window starts in a block.
  std::vector<Index> offsets_;
  /// Where each run of neighbouring values starts in a window, and each step of the product.
  std::vector<Index> runs_;
  std::vector<Index> steps_;
  Index staged_bytes_ = 0;
  Index widened_bytes_ = 0;
};

}  // namespace opdock
