#include "movement/microkernels.hpp"

#include "core/isa.hpp"

namespace opdock {

const MovementMicrokernels& movement_microkernels() {
#if defined(__x86_64__)
  if (active_isa() >= Isa::avx512) {
    static const MovementMicrokernels table = avx512::movement_table();
    return table;
  }
  if (active_isa() >= Isa::avx2) return avx2::kMovementMicrokernels;
#elif defined(__aarch64__)
  if (active_isa() >= Isa::neon) return neon::kMovementMicrokernels;
#endif
  return portable::kMovementMicrokernels;
}

}  // namespace opdock
