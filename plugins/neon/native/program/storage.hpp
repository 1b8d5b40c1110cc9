#pragma once

#include <cstring>
#include <memory>
#include <new>

#include "program/program.hpp"

namespace opdock {

/// Memory that a branch or a loop holds while it runs. It starts on a cache line.
class Storage {
 public:
  Buffer buffer() const { return {data_.get(), capacity_}; }

  /// Makes room for `bytes`, and keeps the first `kept` of those that it has.
  void reserve(Index bytes, Index kept = 0) {
    if (bytes <= capacity_ && data_) return;
    // Growing by half each time keeps the copying linear in the final size.
    const Index capacity = greater(bytes, capacity_ + capacity_ / 2);
    Memory larger(static_cast<std::byte*>(::operator new(capacity, kAlignment)));
    if (kept > 0) std::memcpy(larger.get(), data_.get(), kept);
    data_ = std::move(larger);
    capacity_ = capacity;
  }

 private:
  static constexpr std::align_val_t kAlignment{kCacheLine};
  struct Free {
    void operator()(std::byte* data) const { ::operator delete(data, kAlignment); }
  };
  using Memory = std::unique_ptr<std::byte, Free>;

  Memory data_;
  Index capacity_ = 0;
};

}  // namespace opdock
