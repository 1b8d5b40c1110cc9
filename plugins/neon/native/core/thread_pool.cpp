#include "core/thread_pool.hpp"

#include <pthread.h>
#include <sched.h>

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>

#include "core/cores.hpp"

namespace opdock {
namespace {

/// Long enough to bridge the Python between two tokens, short enough for an idle model to be idle.
constexpr std::chrono::microseconds kSpinTime{1000};

#if defined(__linux__)
int current_core() { return sched_getcpu(); }

/// Linux may wake a thread on the core of the one that woke it. A helper then only takes turns
/// with its caller, and does so little that it is never moved.
void leave_core(int core) {
  cpu_set_t allowed;
  if (core < 0 || core != current_core()) return;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof others, &others) != 0) return;
  sched_setaffinity(0, sizeof allowed, &allowed);
}

void keep_to_fast_cores() {
  cpu_set_t fast;
  CPU_ZERO(&fast);
  for (const int core : usable_cores().fast) CPU_SET(core, &fast);
  if (CPU_COUNT(&fast) > 0) sched_setaffinity(0, sizeof fast, &fast);
}
#else
int current_core() { return -1; }
void leave_core(int) {}
void keep_to_fast_cores() {}
#endif

/// A thread with a mailbox. One caller at a time hires it, offers it a job and dismisses it.
class alignas(kCacheLine) Worker {
 public:
  bool try_hire() {
    if (hired_.exchange(true, std::memory_order_acquire)) return false;
    if (started_ || start()) return true;
    hired_.store(false, std::memory_order_release);
    return false;
  }

  void offer(Job& job, Index member) {
    job_ = &job;
    member_ = member;
    caller_core_.store(current_core(), std::memory_order_relaxed);
    state_ = State::offered;
    if (asleep_) {
      const std::lock_guard lock(mutex_);
      wake_.notify_one();
    }
  }

  /// Takes the offer back or, if it was accepted, waits until the thread has left the job.
  void dismiss() {
    State expected = State::offered;
    if (!state_.compare_exchange_strong(expected, State::idle)) {
      for (Backoff backoff; state_ != State::idle;) backoff.wait();
    }
    hired_.store(false, std::memory_order_release);
  }

 private:
  enum class State { idle, offered, working };

  bool start() {
    try {
      std::thread([this] { serve(); }).detach();
      started_ = true;
    } catch (const std::system_error&) {
      // The process may have no more threads. The caller then does this share itself.
    }
    return started_;
  }

  [[noreturn]] void serve() {
    keep_to_fast_cores();
    for (;;) {
      await_offer();
      leave_core(caller_core_.load(std::memory_order_relaxed));
      State expected = State::offered;
      if (!state_.compare_exchange_strong(expected, State::working)) continue;
      job_->join(member_);
      state_ = State::idle;
    }
  }

  void await_offer() {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    for (Backoff backoff; std::chrono::steady_clock::now() < deadline; backoff.wait()) {
      if (state_ == State::offered) return;
    }
    std::unique_lock lock(mutex_);
    asleep_ = true;
    // Any wake-up leads to another spin, even if the offer is gone: the next one is likely near.
    if (state_ != State::offered) wake_.wait(lock);
    asleep_ = false;
  }

  std::atomic<bool> hired_{false};
  std::atomic<bool> asleep_{false};
  std::atomic<State> state_{State::idle};
  std::atomic<int> caller_core_{-1};
  bool started_ = false;
  Job* job_ = nullptr;
  Index member_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
};

struct Pool {
  std::array<Worker, kMostThreads - 1> workers;
  Index cores = useful_threads(std::thread::hardware_concurrency());
};

// A pool is never destroyed, so its threads may outlive `main`. The child of a fork has none of
// those threads, and starts over with a new pool.
std::atomic<Pool*> current_pool{nullptr};
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { current_pool = nullptr; });

Pool& pool() {
  Pool* existing = current_pool;
  if (existing != nullptr) return *existing;
  Pool* fresh = new Pool;
  if (current_pool.compare_exchange_strong(existing, fresh)) return *fresh;
  delete fresh;
  return *existing;
}

}  // namespace

Index useful_threads(Index threads) {
  if (threads <= 1) return 1;
  const Index fast = length(usable_cores().fast);
  return lesser(lesser(threads, kMostThreads), fast > 0 ? fast : threads);
}

void run_with_helpers(Job& job, Index helpers) {
  Pool& threads = pool();
  // Callers share the cores; only one who asks for more threads than cores gets more.
  const Index candidates = lesser(greater(helpers, threads.cores - 1), length(threads.workers));
  std::array<Worker*, kMostThreads> team;
  Index hired = 0;
  for (Index index = 0; index < candidates && hired < helpers; ++index) {
    Worker& worker = threads.workers[index];
    if (!worker.try_hire()) continue;
    team[hired++] = &worker;
    worker.offer(job, hired);
  }
  job.join(0);
  for (Index index = 0; index < hired; ++index) team[index]->dismiss();
}

}  // namespace opdock
