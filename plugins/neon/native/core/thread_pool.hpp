#pragma once

#include <thread>

#include "core/index.hpp"

namespace opdock {

constexpr Index kMostThreads = 64;

/// How many of so many threads are worth using: slow cores are left out.
Index useful_threads(Index threads);

/// Work that any number of threads can join, and that one thread can finish alone.
class Job {
 public:
  /// Returns when the whole job is done. Member 0 is the thread that started it.
  virtual void join(Index member) = 0;

 protected:
  ~Job() = default;
};

/// Joins `job` as member 0, and offers it to as many as `helpers` idle threads of the process's
/// pool. Nothing waits for a helper to wake or to come free, so a busy pool only costs speed.
void run_with_helpers(Job& job, Index helpers);

/// Paces a busy wait, and gives the core away once the wait has lasted.
class Backoff {
 public:
  Index rounds() const { return rounds_; }

  void wait() {
    if (++rounds_ > kRoundsBeforeYield) return std::this_thread::yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");  // `yield` takes no time on most cores
#endif
  }

 private:
  static constexpr Index kRoundsBeforeYield = 20000;
  Index rounds_ = 0;
};

}  // namespace opdock
