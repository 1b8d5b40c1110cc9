// How the indices of a gather or a scatter address a tensor.
//
// Indices are signed and have 4 or 8 bytes. A negative one counts from the end if `from_end`.
#pragma once

#include <cstdint>
#include <vector>

#include "core/shape.hpp"

namespace opdock {

/// The position that an index which is out of range gives.
constexpr Index kOutOfRange = -1;

inline Status validate_index_size(Index index_size) {
  OPDOCK_REQUIRE(index_size == 4 || index_size == 8, "indices have 4 or 8 bytes");
  return {};
}

/// Calls `visit(indices)` with a pointer of their type.
template <class Visit>
void with_indices(const void* indices, Index index_size, Visit visit) {
  if (index_size == 4) return visit(static_cast<const std::int32_t*>(indices));
  visit(static_cast<const std::int64_t*>(indices));
}

inline Index position_along(Index length, Index index, bool from_end = true) {
  if (index < (from_end ? -length : 0) || index >= length) return kOutOfRange;
  return index < 0 ? index + length : index;
}

/// The position of the item that one index for each of the axes of `lengths` addresses.
template <class T>
Index position_among(const std::vector<Index>& lengths, const T* indices, bool from_end) {
  Index position = 0;
  for (const Index length : lengths) {
    const Index along = position_along(length, *indices++, from_end);
    if (along == kOutOfRange) return kOutOfRange;
    position = position * length + along;
  }
  return position;
}

/// Indices with the rank of a tensor, each of which stands for its own place along every axis but
/// one, as in `numpy.take_along_axis`. They are taken in rows along their last axis.
struct ElementIndices {
  std::vector<Index> tensor_shape;
  std::vector<Index> shape;
  Index axis;

  Status validate() const {
    OPDOCK_CHECK(validate_counts(tensor_shape));
    OPDOCK_CHECK(validate_counts(shape));
    OPDOCK_REQUIRE(shape.size() == tensor_shape.size() && axis >= 0 && axis < length(shape),
                   "the indices do not fit the tensor");
    for (Index other = 0; other < length(shape); ++other) {
      OPDOCK_REQUIRE(other == axis || shape[other] <= tensor_shape[other],
                     "the indices do not fit the tensor");
    }
    return {};
  }

  Index rows() const { return product({shape.begin(), shape.end() - 1}); }

  /// Calls `visit(index's position, element's position)` for the indices of one row, unless one
  /// is out of range. Returns whether none was.
  template <class T, class Visit>
  bool for_each_in_row(const T* indices, Index row, Visit visit) const {
    const Index last = length(shape) - 1, width = shape[last], first = row * width;
    Index corner = 0, axis_stride = 1, stride = tensor_shape[last];
    for (Index other = last - 1; other >= 0; --other) {
      if (other == axis) {
        axis_stride = stride;
      } else {
        corner += row % shape[other] * stride;
      }
      row /= shape[other];
      stride *= tensor_shape[other];
    }
    const Index column_stride = axis == last ? 0 : 1, axis_length = tensor_shape[axis];
    for (Index column = 0; column < width; ++column) {
      const Index along = position_along(axis_length, indices[first + column]);
      if (along == kOutOfRange) return false;
      visit(first + column, corner + column * column_stride + along * axis_stride);
    }
    return true;
  }
};

}  // namespace opdock
