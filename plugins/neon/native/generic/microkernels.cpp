#include "generic/microkernels.hpp"

#include "core/isa.hpp"

namespace opdock {

const GenericMicrokernels& generic_microkernels() {
  [[maybe_unused]] const Isa isa = active_isa();
#if defined(__x86_64__)
  if (isa >= Isa::avx512) return avx512::kGenericMicrokernels;
  if (isa >= Isa::avx2) return avx2::kGenericMicrokernels;
#elif defined(__aarch64__)
  if (isa >= Isa::neon) return neon::kGenericMicrokernels;
#endif
  return portable::kGenericMicrokernels;
}

}  // namespace opdock
