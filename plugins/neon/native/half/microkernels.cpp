#include "half/microkernels.hpp"

#include <stdexcept>

#include "core/isa.hpp"

namespace opdock {

const HalfMicrokernels& half_microkernels() {
#if defined(OPDOCK_HAS_NEON_FP16)
  if (has_half_vectors()) return neon_fp16::kHalfMicrokernels;
#endif
  throw std::invalid_argument("this processor has no half-precision vectors");
}

template <>
const BasicFloatMicrokernels<Half>& microkernels_for<Half>(Index) {
  return half_microkernels();
}

}  // namespace opdock
