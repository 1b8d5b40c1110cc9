#pragma once

#include <array>
#include <vector>

#include "core/kernel.hpp"

namespace opdock {

/// Refuses sizes below one, and products so large that arithmetic on them could overflow.
Status validate_sizes(const std::vector<Index>& sizes);

/// The same for the sizes of an input that may be empty.
Status validate_counts(const std::vector<Index>& sizes);

/// Refuses anything but 1, 2, 4, 8 or 16 bytes.
Status validate_element_size(Index element_size);

Index product(const std::vector<Index>& sizes);

/// A dense NHWC tensor. Its rows are counted through the whole batch.
struct ImageShape {
  Index batch = 1;
  Index height = 1;
  Index width = 1;
  Index channels = 1;

  Index rows() const { return batch * height; }
  Index row_size() const { return width * channels; }
  Index pixels() const { return rows() * width; }
  Index size() const { return rows() * row_size(); }

  Status validate() const { return validate_sizes({batch, height, width, channels}); }
  Extent extent(Index element_size) const {
    return {rows(), row_size() * element_size, lesser(element_size, alignof(double))};
  }
  template <class T>
  Extent extent() const {
    return extent(sizeof(T));
  }
};

/// How a convolution or pooling window slides along one axis. The output's size says how far it
/// goes, so there is no padding after.
struct Slide {
  Index size = 1;
  Index stride = 1;
  Index dilation = 1;
  Index padding = 0;

  /// The distance from the first tap to just past the last.
  Index span() const { return (size - 1) * dilation + 1; }
  /// The input position of the first tap; negative inside the padding.
  Index start(Index output) const { return output * stride - padding; }
  /// The input positions that the given outputs reach, padding included.
  Range reach(Range outputs) const {
    return {start(outputs.begin), start(outputs.end - 1) + span()};
  }
  /// The taps of one output that fall inside an input of `input_size`.
  Range taps_inside(Index output, Index input_size) const {
    const Index first = start(output);
    if (first >= 0 && first + span() <= input_size) return {0, size};
    const Index begin = lesser(divide_up(greater(-first, 0), dilation), size);
    return {begin, clamped(divide_up(input_size - first, dilation), begin, size)};
  }
};

/// The shapes of a convolution or a pooling, and how its window moves. The input may have no rows
/// or no columns, so that every window lies in the padding.
struct Geometry {
  ImageShape input;
  ImageShape output;
  Slide y;
  Slide x;

  Status validate() const;
  /// The same for a convolution with so many groups, whose filters must fit too.
  Status validate(const ImageShape& filters, Index groups) const;
  Index taps() const { return y.size * x.size; }
  /// Whether each output pixel reads just the input pixel in its own place.
  bool is_pointwise() const;
  /// Whether any tap falls outside the input.
  bool is_padded() const;
  /// The input rows that the given output rows read.
  Range input_rows(Range output_rows) const;
};

/// Calls `visit(image, rows_of_that_image)` for each image that `rows` of a batch touch.
template <class Visit>
void for_each_image(Range rows, Index height, Visit visit) {
  for (Index image = rows.begin / height; image * height < rows.end; ++image) {
    const Index top = image * height;
    visit(image, Range{greater(rows.begin - top, 0), lesser(rows.end - top, height)});
  }
}

}  // namespace opdock
