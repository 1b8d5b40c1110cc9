#include "quantized/microkernels.hpp"

#include "core/isa.hpp"

namespace opdock {

const QuantizedMicrokernels& quantized_microkernels() {
  [[maybe_unused]] const Isa isa = active_isa();
#if defined(__x86_64__)
  if (isa >= Isa::avx512) return avx512::kQuantizedMicrokernels;
  if (isa >= Isa::avx2) return avx2::kQuantizedMicrokernels;
#elif defined(__aarch64__)
  if (isa >= Isa::neon) return neon::kQuantizedMicrokernels;
#endif
  return portable::kQuantizedMicrokernels;
}

}  // namespace opdock
