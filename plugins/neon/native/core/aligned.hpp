#pragma once

#include <vector>

#include "core/index.hpp"

namespace opdock {

/// Memory that starts on a cache line. Large blocks lie side by side on huge pages where the system
/// has them: a run reads every weight once, and would miss the TLB at each small page.
void* allocate_aligned(std::size_t bytes);
void free_aligned(void* data, std::size_t bytes);

template <class T>
struct AlignedAllocator {
  using value_type = T;

  AlignedAllocator() = default;
  template <class U>
  AlignedAllocator(const AlignedAllocator<U>&) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_aligned(count * sizeof(T))); }
  void deallocate(T* data, std::size_t count) { free_aligned(data, count * sizeof(T)); }
  bool operator==(const AlignedAllocator&) const { return true; }
  bool operator!=(const AlignedAllocator&) const { return false; }
};

/// A vector for packed weights.
template <class T>
using AlignedVector = std::vector<T, AlignedAllocator<T>>;

/// Leaves new elements unwritten. To zero weights before packing them costs a pass over memory.
template <class T>
struct UnwrittenAllocator : AlignedAllocator<T> {
  template <class U>
  void construct(U*) {}
};

/// A vector for packed weights of which every one is written.
template <class T>
using UnwrittenVector = std::vector<T, UnwrittenAllocator<T>>;

}  // namespace opdock
