// Prefetching for kernels that run as fast as their data arrives from memory.
#pragma once

#include <cstdint>

#include "simd/intrinsics.hpp"

namespace opdock::OPDOCK_ISA {

/// The processor's own prefetcher does not look far enough ahead. This is about what a core can
/// have on its way at once. It drops requests beyond that, so asking early in bursts is no use.
constexpr Index kPrefetchDistance = 8192;

OPDOCK_INLINE void prefetch_at(const void* data, Index distance) {
  __builtin_prefetch(
      reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(data) + distance));
}

template <Index Size>
OPDOCK_INLINE void prefetch_ahead(const void* data, Index distance = kPrefetchDistance) {
  OPDOCK_UNROLL
  for (Index at = 0; at < Size; at += kCacheLine) prefetch_at(data, distance + at);
}

/// The distance at which to prefetch during one sweep over memory. Towards the end, it leaps to the
/// start of what will be read next, so that the flow never stops.
class Lookahead {
 public:
  /// So many `sweeps` at once share what a core can have on its way.
  OPDOCK_INLINE Lookahead(const void* first, Index bytes, const void* upcoming, Index sweeps = 1)
      : lead_(lesser(bytes, kPrefetchDistance / sweeps)),
        turn_(reinterpret_cast<std::uintptr_t>(first) + bytes - lead_),
        leap_(static_cast<Index>(reinterpret_cast<std::uintptr_t>(upcoming) - turn_)) {}

  OPDOCK_INLINE Index from(const void* data) const {
    return reinterpret_cast<std::uintptr_t>(data) < turn_ ? lead_ : leap_;
  }

 private:
  Index lead_;
  std::uintptr_t turn_;
  Index leap_;
};

}  // namespace opdock::OPDOCK_ISA
