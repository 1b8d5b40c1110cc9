#pragma once

#include "simd/intrinsics.hpp"

namespace opdock::OPDOCK_ISA {

/// Sums for `Pixels` output pixels and `Vectors` vectors of channels. They stay in registers so
/// long as every loop over them is unrolled.
template <class Sum, int Pixels, int Vectors>
struct RegisterTile {
  Sum sums[Pixels][Vectors];

  /// Calls `visit(sum, pixel, vector)` on each sum.
  template <class Visit>
  OPDOCK_INLINE void for_each(Visit visit) {
    OPDOCK_UNROLL
    for (int pixel = 0; pixel < Pixels; ++pixel) {
      OPDOCK_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) visit(sums[pixel][vector], pixel, vector);
    }
  }
};

}  // namespace opdock::OPDOCK_ISA
