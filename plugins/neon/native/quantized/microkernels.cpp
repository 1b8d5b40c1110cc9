#include "quantized/microkernels.hpp"

#include "core/isa.hpp"

namespace opdock {

const QuantizedMicrokernels& quantized_microkernels() {
  [[maybe_unused]] const Isa isa = active_isa();
#if defined(OPDOCK_HAS_NEON_I8MM)
  if (isa == Isa::neon_i8mm) return neon_i8mm::kQuantizedMicrokernels;
#endif
#if defined(OPDOCK_HAS_NEON_DOT)
  if (isa == Isa::neon_dot) return neon_dot::kQuantizedMicrokernels;
#endif
#if defined(OPDOCK_HAS_AVX_VNNI)
  if (isa == Isa::avx_vnni) return avx_vnni::kQuantizedMicrokernels;
#endif
#if defined(__x86_64__)
  if (isa == Isa::avx512_vnni) return avx512_vnni::kQuantizedMicrokernels;
#elif defined(__aarch64__)
  if (isa == Isa::neon) return neon_bytes::kQuantizedMicrokernels;
#endif
  return widening_microkernels();
}

const QuantizedMicrokernels& widening_microkernels() {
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
