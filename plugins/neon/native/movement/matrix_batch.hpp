#pragma once

#include "core/broadcast.hpp"
#include "movement/axes.hpp"

namespace opdock {

/// Which matrix of each input goes into each of a batch of products.
class MatrixBatch {
 public:
  using Sizes = std::vector<Index>;

  static Status validate(const Sizes& a, const Sizes& b, Index rows, Index depth, Index columns) {
    const Sizes batch = broadcast_shape(a, b);
    OPDOCK_CHECK(validate_broadcast(a, batch));
    OPDOCK_CHECK(validate_broadcast(b, batch));
    OPDOCK_CHECK(validate_sizes(batch));
    OPDOCK_CHECK(validate_sizes({product(batch), rows, columns}));
    return validate_counts({product(batch), greater(rows, columns), depth});
  }

  MatrixBatch() = default;
  /// From the axes before each input's matrices.
  MatrixBatch(const Sizes& a, const Sizes& b) {
    const Sizes batch = broadcast_shape(a, b);
    count_ = product(batch);
    a_view_ = merged_axes(batch, broadcast_strides(a), 1);
    b_view_ = merged_axes(batch, broadcast_strides(b), 1);
  }

  Index count() const { return count_; }
  Index a_matrix(Index index) const { return offsets_at(a_view_, index).source; }
  Index b_matrix(Index index) const { return offsets_at(b_view_, index).source; }

 private:
  Index count_ = 0;
  std::vector<Axis> a_view_;
  std::vector<Axis> b_view_;
};

}  // namespace opdock
