// What the float and the integer input transforms of Winograd's method share.
#pragma once

#include "float/microkernels.hpp"
#include "simd/bytes.hpp"

namespace opdock::OPDOCK_ISA {

template <class Element, class Vector>
OPDOCK_INLINE void load_points(const Element* source, Index stride,
                               Vector (&points)[kWinogradSpan]) {
  OPDOCK_UNROLL
  for (Vector& point : points) {
    point = load_as<Vector>(source);
    source = stepped(source, stride);
  }
}

/// Applies `to_points` along the rows of a tile and then along its columns, for one vector of
/// channels. Strides count elements.
template <class Vector, auto to_points, class Element>
OPDOCK_INLINE void tile_to_points(const Element* source, Index row_stride, Index pixel_stride,
                                  Element* target, Index point_stride) {
  Vector rows[kWinogradSpan][kWinogradSpan], values[kWinogradSpan], points[kWinogradSpan];
  for (Index y = 0; y < kWinogradSpan; ++y) {
    load_points(source + y * row_stride, pixel_stride, values);
    to_points(values, rows[y]);
  }
  for (Index x = 0; x < kWinogradSpan; ++x) {
    OPDOCK_UNROLL
    for (Index y = 0; y < kWinogradSpan; ++y) values[y] = rows[y][x];
    to_points(values, points);
    OPDOCK_UNROLL
    for (const Vector& point : points) {
      store_as(target, point);
      target = stepped(target, point_stride);
    }
  }
}

}  // namespace opdock::OPDOCK_ISA
