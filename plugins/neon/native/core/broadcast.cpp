#include "core/broadcast.hpp"

namespace opdock {

std::vector<Index> broadcast_shape(std::vector<Index> shape, const std::vector<Index>& other) {
  for (Index axis = 0; axis < lesser(length(shape), length(other)); ++axis) {
    if (shape[axis] == 1) shape[axis] = other[axis];
  }
  return shape;
}

Status validate_broadcast(const std::vector<Index>& shape, const std::vector<Index>& target) {
  OPDOCK_REQUIRE(shape.size() == target.size(), "the inputs differ in rank");
  for (Index axis = 0; axis < length(shape); ++axis) {
    OPDOCK_REQUIRE(shape[axis] == target[axis] || shape[axis] == 1, "the inputs do not broadcast");
  }
  return {};
}

std::vector<Index> broadcast_strides(const std::vector<Index>& shape) {
  std::vector<Index> strides(shape.size());
  Index stride = 1;
  for (Index axis = length(shape) - 1; axis >= 0; --axis) {
    strides[axis] = shape[axis] == 1 ? 0 : stride;
    stride *= shape[axis];
  }
  return strides;
}

Status BroadcastKernel::validate_shapes(const Sizes& a_shape, const Sizes& b_shape, Index rows) {
  const std::vector<Index> shape = broadcast_shape(a_shape, b_shape);
  OPDOCK_CHECK(validate_broadcast(a_shape, shape));
  OPDOCK_CHECK(validate_broadcast(b_shape, shape));
  OPDOCK_CHECK(validate_sizes(shape));
  OPDOCK_REQUIRE(rows >= 1 && product(shape) % rows == 0, "the rows are not equal");
  return {};
}

void BroadcastKernel::configure_shapes(const Sizes& a_shape, const Sizes& b_shape, Index rows,
                                       Index element_size, Index short_run) {
  const std::vector<Index> shape = broadcast_shape(a_shape, b_shape);
  Index a_size = 1, b_size = 1;
  for (Index index = length(shape) - 1; index >= 0; --index) {
    if (shape[index] == 1) continue;
    const Index a = a_shape[index], b = b_shape[index];
    const Axis axis{shape[index], a == 1 ? 0 : a_size, b == 1 ? 0 : b_size};
    a_size *= a;
    b_size *= b;
    const bool continues = !axes_.empty() && (axes_.back().a_stride == 0) == (a == 1) &&
                           (axes_.back().b_stride == 0) == (b == 1);
    if (continues) {
      axes_.back().size *= axis.size;
    } else {
      axes_.push_back(axis);
    }
  }
  while (axes_.size() < 2) axes_.push_back({1, 1, 1});
  const Axis &inner = axes_[0], &outer = axes_[1];
  joins_runs_ = inner.size < short_run && inner.a_stride != 0 && inner.b_stride != 0 &&
                outer.a_stride + outer.b_stride == inner.size;
  workload_.workspace_bytes = joins_runs_ ? 2 * kLongRun * element_size : 0;

  const Index size = product(shape);
  const auto extent = [&](Index elements) {
    const Index pieces = elements == size ? rows : 1;
    return ImageShape{1, pieces, 1, elements / pieces}.extent(element_size);
  };
  inputs_ = {extent(a_size), extent(b_size)};
  output_ = extent(size);
  workload_.window = {{0, rows}};
  workload_.row_wise = true;
}

}  // namespace opdock
