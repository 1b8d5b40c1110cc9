#pragma once

#include "simd/floats.hpp"

namespace opdock::OPDOCK_ISA {

struct Sum {
  static constexpr float kIdentity = 0;
  static OPDOCK_INLINE Floats combine(Floats a, Floats b) { return a + b; }
};
struct Max {
  static constexpr float kIdentity = -kInfinity;
  static OPDOCK_INLINE Floats combine(Floats a, Floats b) { return maximum(a, b); }
};
struct Min {
  static constexpr float kIdentity = kInfinity;
  static OPDOCK_INLINE Floats combine(Floats a, Floats b) { return minimum(a, b); }
};

}  // namespace opdock::OPDOCK_ISA
