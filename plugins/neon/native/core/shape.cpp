#include "core/shape.hpp"

namespace opdock {
namespace {

/// These leave room in an Index for the largest elements, and for a window's size times its
/// dilation.
constexpr bool kHas64Bits = sizeof(Index) == 8;
constexpr double kMostElements = kHas64Bits ? 0x1p40 : 0x1p27 - 1;
constexpr Index kLongestSlide = Index{1} << (kHas64Bits ? 20 : 14);

Status validate_slide(const Slide& slide, Index outputs) {
  for (const Index value : {slide.size, slide.stride, slide.dilation}) {
    OPDOCK_REQUIRE(value >= 1, "a window's size, stride and dilation must be at least 1");
    OPDOCK_REQUIRE(value <= kLongestSlide, "a window's size, stride or dilation is too large");
  }
  OPDOCK_REQUIRE(slide.padding >= 0 && slide.padding <= kLongestSlide, "padding is out of range");
  return validate_counts({outputs, slide.stride});
}

}  // namespace

Status validate_sizes(const std::vector<Index>& sizes) {
  for (const Index size : sizes) OPDOCK_REQUIRE(size >= 1, "every size must be at least 1");
  return validate_counts(sizes);
}

Status validate_counts(const std::vector<Index>& sizes) {
  double elements = 1;
  for (const Index size : sizes) {
    OPDOCK_REQUIRE(size >= 0, "a size must not be negative");
    elements *= static_cast<double>(greater(size, 1));
  }
  OPDOCK_REQUIRE(elements <= kMostElements, "the tensor is too large");
  return {};
}

Status validate_element_size(Index size) {
  OPDOCK_REQUIRE(size == 1 || size == 2 || size == 4 || size == 8 || size == 16,
                 "elements must have 1, 2, 4, 8 or 16 bytes");
  return {};
}

Index product(const std::vector<Index>& sizes) {
  Index result = 1;
  for (const Index size : sizes) result *= size;
  return result;
}

Status Geometry::validate() const {
  OPDOCK_CHECK(validate_counts({input.batch, input.height, input.width, input.channels}));
  OPDOCK_CHECK(output.validate());
  OPDOCK_CHECK(validate_slide(y, output.height));
  OPDOCK_CHECK(validate_slide(x, output.width));
  OPDOCK_REQUIRE(input.batch == output.batch, "input and output differ in batch size");
  return validate_sizes(
      {y.reach({0, output.height}).size(), x.reach({0, output.width}).size(), input.channels});
}

Status Geometry::validate(const ImageShape& filters, Index groups) const {
  OPDOCK_CHECK(validate());
  OPDOCK_REQUIRE(filters.height == y.size && filters.width == x.size,
                 "the weights do not fit the window");
  OPDOCK_REQUIRE(filters.channels * groups == input.channels && filters.batch == output.channels,
                 "the weights do not fit the channels");
  return {};
}

bool Geometry::is_pointwise() const {
  return taps() == 1 && y.stride == 1 && x.stride == 1 && !is_padded() &&
         input.height == output.height && input.width == output.width;
}

bool Geometry::is_padded() const {
  return !Range{0, input.height}.contains(y.reach({0, output.height})) ||
         !Range{0, input.width}.contains(x.reach({0, output.width}));
}

Range Geometry::input_rows(Range output_rows) const {
  const auto row_at = [&](Index output_row, Index offset) {
    const Index position = y.start(output_row % output.height) + offset;
    return output_row / output.height * input.height + clamped(position, 0, input.height);
  };
  return {row_at(output_rows.begin, 0), row_at(output_rows.end - 1, y.span())};
}

}  // namespace opdock
