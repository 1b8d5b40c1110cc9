// What kernels of any element type hand to their micro-kernels. Strides count elements.
#pragma once

#include "core/index.hpp"

namespace opdock {

/// The part of a pooling window that lies inside the input, along one axis.
struct PoolSpan {
  Index offset;
  Index taps;
  float scale;
};

/// The windows of one output row.
template <class T>
struct PoolRow {
  const T* input;
  PoolSpan y;
  Index y_step;
  const PoolSpan* x;
  Index x_step;
  Index width;
  Index channels;
};

/// An output position that lies `weight` of the way from input position `first` to `second`.
struct Blend {
  Index first;
  Index second;
  float weight;
};

/// `rows` runs of `count` values. An operand that `repeats` has one value for a whole run.
template <class T>
struct BinaryRuns {
  struct Operand {
    const T* data;
    Index row_stride;
    bool repeats;
  };
  Operand a;
  Operand b;
  Index rows;
  Index count;
};

}  // namespace opdock
