#pragma once

#include "float/micro/reducers.hpp"
#include "float/microkernels.hpp"

namespace opdock::OPDOCK_ISA {

/// One vector of channels of one output pixel.
template <class Reducer>
OPDOCK_INLINE Floats pool_window(const PoolRow<Real>& row, const Real* corner, Index y_taps,
                                 Index x_taps, Index count) {
  const auto line = [&](Index y) {
    const Real* first = corner + y * row.y_step;
    Floats result = load_up_to(first, count);
#pragma GCC unroll 2
    for (Index x = 1; x < x_taps; ++x) {
      result = Reducer::combine(result, load_up_to(first + x * row.x_step, count));
    }
    return result;
  };
  Floats result = line(0);
#pragma GCC unroll 2
  for (Index y = 1; y < y_taps; ++y) result = Reducer::combine(result, line(y));
  return result;
}

template <class Reducer>
OPDOCK_NOINLINE OPDOCK_FLATTEN void pool_row(const PoolRow<Real> row, Floats low, Floats high,
                                             Real* output) {
  // Writes the pixels from `x` on that have so many taps. Returns the first that has not.
  const auto write_while = [&](Index x, Index y_taps, Index x_taps) {
    const Floats scale = splat(row.y.scale * row.x[x].scale);
    for (; x < row.width && row.x[x].taps == x_taps; ++x, output += row.channels) {
      const Real* corner = row.input + row.y.offset + row.x[x].offset;
      const auto write = [&](Index at, Index count) {
        Floats result = splat(Reducer::kIdentity);
        if (y_taps > 0 && x_taps > 0)
          result = pool_window<Reducer>(row, corner + at, y_taps, x_taps, count);
        store_up_to(output + at, clamp(result * scale, low, high), count);
      };
      if (row.channels < kLanes) {
        write(0, row.channels);
        continue;
      }
      // The last vector overlaps its neighbour.
      for (Index at = 0; at < row.channels - kLanes; at += kLanes) write(at, kLanes);
      write(row.channels - kLanes, kLanes);
    }
    return x;
  };
  for (Index x = 0; x < row.width;) {
    const auto is = [&](Index side) { return row.y.taps == side && row.x[x].taps == side; };
    x = is(2)   ? write_while(x, 2, 2)
        : is(3) ? write_while(x, 3, 3)
                : write_while(x, row.y.taps, row.x[x].taps);
  }
}

inline void pool(Reduction reduction, const PoolRow<Real>& row, float low, float high,
                 Real* output) {
  const auto write = reduction == Reduction::sum ? pool_row<Sum> : pool_row<Max>;
  write(row, splat(low), splat(high), output);
}

}  // namespace opdock::OPDOCK_ISA
