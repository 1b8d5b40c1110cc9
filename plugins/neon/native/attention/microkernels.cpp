#include "attention/microkernels.hpp"

#include "core/isa.hpp"

namespace opdock {

const AttentionMicrokernels& attention_microkernels() {
  [[maybe_unused]] const Isa isa = active_isa();
#if defined(__x86_64__)
  if (isa >= Isa::avx512) return avx512::kAttentionMicrokernels;
  if (isa >= Isa::avx2) return avx2::kAttentionMicrokernels;
#elif defined(__aarch64__)
  if (isa >= Isa::neon) return neon::kAttentionMicrokernels;
#endif
  return portable::kAttentionMicrokernels;
}

}  // namespace opdock
