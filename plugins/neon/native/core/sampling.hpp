#pragma once

#include <array>
#include <optional>
#include <vector>

#include "core/shape.hpp"
#include "core/walks.hpp"

namespace opdock {

/// Where the rows and columns of a resized image lie in the input. The fields are those of
/// `opdock.ops.Resize`, and the results are those of its `taps` to the last bit.
struct Sampling {
  enum class Coordinates { asymmetric, half_pixel, align_corners };
  enum class Rounding { floor, ceil, half_up, half_down };

  Coordinates coordinates;
  Rounding rounding;
  std::optional<std::array<float, 2>> steps;
  std::array<float, 2> shifts;

  /// For rows (axis 0) or columns (axis 1).
  std::vector<Blend> blends(Index axis, Index input_size, Index output_size) const;
  std::vector<Index> nearest(Index axis, Index input_size, Index output_size) const;

 private:
  std::vector<float> positions(Index axis, Index input_size, Index output_size) const;
};

/// An image, and the height and width that it is resized to.
struct Resizing {
  ImageShape input;
  Index height;
  Index width;
  Sampling sampling;

  ImageShape output() const { return {input.batch, height, width, input.channels}; }
  Status validate() const {
    OPDOCK_CHECK(input.validate());
    return output().validate();
  }
};

}  // namespace opdock
