#include "float/microkernels.hpp"

#include "core/isa.hpp"

namespace opdock {

const FloatMicrokernels& float_microkernels([[maybe_unused]] Index most_lanes) {
  [[maybe_unused]] const Isa isa = active_isa();
#if defined(__x86_64__)
  if (isa >= Isa::avx512 && most_lanes >= 16) return avx512::kFloatMicrokernels;
  if (isa >= Isa::avx2 && most_lanes >= 8) return avx2::kFloatMicrokernels;
#elif defined(__aarch64__)
  if (isa >= Isa::neon) return neon::kFloatMicrokernels;
#endif
  return portable::kFloatMicrokernels;
}

template <>
const BasicFloatMicrokernels<float>& microkernels_for<float>(Index most_lanes) {
  return float_microkernels(most_lanes);
}

}  // namespace opdock
