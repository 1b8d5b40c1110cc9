#include "quantized_conv/microkernels.hpp"

#include "core/isa.hpp"

namespace opdock {

const QuantizedConvMicrokernels& quantized_conv_microkernels() {
  [[maybe_unused]] const Isa isa = active_isa();
#if defined(OPDOCK_HAS_NEON_I8MM)
  if (isa == Isa::neon_i8mm) return neon_i8mm::kQuantizedConvMicrokernels;
#endif
#if defined(OPDOCK_HAS_NEON_DOT)
  if (isa == Isa::neon_dot) return neon_dot::kQuantizedConvMicrokernels;
#endif
#if defined(OPDOCK_HAS_AVX_VNNI)
  if (isa == Isa::avx_vnni) return avx_vnni::kQuantizedConvMicrokernels;
#endif
#if defined(__x86_64__)
  if (isa == Isa::avx512_vnni) return avx512_vnni::kQuantizedConvMicrokernels;
#elif defined(__aarch64__)
  if (isa == Isa::neon) return neon_bytes::kQuantizedConvMicrokernels;
#endif
  return widening_microkernels();
}

const QuantizedConvMicrokernels* pairing_microkernels() {
#if defined(__x86_64__)
  if (active_isa() == Isa::avx2) return &avx2_bytes::kQuantizedConvMicrokernels;
#endif
  return nullptr;
}

const QuantizedConvMicrokernels& widening_microkernels() {
  [[maybe_unused]] const Isa isa = active_isa();
#if defined(__x86_64__)
  if (isa >= Isa::avx512) return avx512::kQuantizedConvMicrokernels;
  if (isa >= Isa::avx2) return avx2::kQuantizedConvMicrokernels;
#elif defined(__aarch64__)
  if (isa >= Isa::neon) return neon::kQuantizedConvMicrokernels;
#endif
  return portable::kQuantizedConvMicrokernels;
}

}  // namespace opdock
