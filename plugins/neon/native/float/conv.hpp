#pragma once

#include <memory>
#include <vector>

#include "core/padded_band.hpp"
#include "float/conv_weights.hpp"
#include "float/epilogue.hpp"

namespace opdock {

/// A convolution as a matrix product that reads its windows in place. It may be grouped, strided
/// and dilated; a fully connected layer is the pointwise case.
///
/// Inputs: the image, and the epilogue's residual. Window: output rows by panels of channels.
/// An image of one row may count as a column.
template <class T>
class BasicConvKernel final : public Kernel {
 public:
  using Weights = BasicConvWeights<T>;
  struct Config {
    std::shared_ptr<const Weights> weights;
    Geometry geometry;
    Epilogue epilogue;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "conv"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;
  Range input_rows(Index input, Range output_rows) const override;

 private:
  void configure_offsets(const Slide& filter_y, const Slide& filter_x);
  void multiply(const Operands& operands, const T* corner, Range rows, Range panels) const;

  Config config_;
  BasicEpilogue<T> epilogue_;
  /// Set if windows hang over the input's edges; they are then read from a padded copy.
  Index band_rows_ = 0;
  PaddedBand band_;
  bool pointwise_ = false;
  /// The row length of what windows are read from: the input, or the padded copy.
  Index source_row_size_ = 0;
  DepthOrder depth_;
  /// Where the windows of a block of pixels start, whichever column the block starts in.
  std::vector<Index> pixel_offsets_;
  Index block_pixels_ = 0;
};
using ConvKernel = BasicConvKernel<float>;

}  // namespace opdock
