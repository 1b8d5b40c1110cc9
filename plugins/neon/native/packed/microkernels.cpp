#include "packed/microkernels.hpp"

#include "core/isa.hpp"

namespace opdock {

const PackedMicrokernels& packed_microkernels() {
  [[maybe_unused]] const Isa isa = active_isa();
#if defined(OPDOCK_HAS_NEON_I8MM)
  if (isa == Isa::neon_i8mm) return neon_i8mm::kPackedMicrokernels;
#endif
#if defined(OPDOCK_HAS_NEON_DOT)
  if (isa == Isa::neon_dot) return neon_dot::kPackedMicrokernels;
#endif
#if defined(OPDOCK_HAS_AVX_VNNI)
  if (isa == Isa::avx_vnni) return avx_vnni::kPackedMicrokernels;
#endif
#if defined(__x86_64__)
  if (isa == Isa::avx512_vnni) return avx512_vnni::kPackedMicrokernels;
  if (isa >= Isa::avx2) return avx2::kPackedMicrokernels;
#elif defined(__aarch64__)
  if (isa == Isa::neon) return neon::kPackedMicrokernels;
#endif
  return portable::kPackedMicrokernels;
}

}  // namespace opdock
