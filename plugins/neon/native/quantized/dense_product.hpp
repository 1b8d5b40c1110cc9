#pragma once

#include <vector>

#include "quantized/weights.hpp"

namespace opdock {

/// A block of staged pixels times the filters of a dense convolution. The workspace holds the
/// staged values from its start on, and then what is owed to each pixel, or a widened panel.
class DenseProduct {
 public:
  DenseProduct() = default;

  /// The staged block has `staged_values`, in rows of `row_values`, and at most `pixels` windows.
  DenseProduct(const QuantizedConvWeights& weights, const Geometry& geometry, Index row_values,
               Index staged_values, Index pixels);

  /// The best number of pixels for a block, given the staged values that each one adds.
  static Index block_pixels(const QuantizedConvWeights& weights, Index pixel_values);

  /// The cost and the window of a kernel that computes `output`: its rows by panels of channels.
  Workload workload(const ImageShape& output) const;

  /// Whether pixels that are stored as the product's values can be read where they are: it then
  /// reads nothing beyond them.
  bool reads_exactly() const;

  /// `is_first` says that the weights have not been read in this run yet.
  void run(const std::uint8_t* values, std::uint8_t* workspace, Index pixels, Range panels,
           bool is_first, const ProductOutput& output) const;

 private:
  const QuantizedConvWeights* weights_ = nullptr;
  std::vector<Index> offsets_;
  /// Where each run of neighbouring values starts in a window, and each step of the product.
  std::vector<Index> runs_;
  std::vector<Index> steps_;
  Index staged_bytes_ = 0;
  Index widened_bytes_ = 0;
};

}  // namespace opdock
