// A team of threads runs a whole list of tasks, with no barrier and no wake-up between them.
//
// Each task's window is divided into shares, and each share into pieces (see shares.hpp). Member i
// of the team owns share i of every task, so the same rows stay in the same core's cache from one
// kernel to the next. Every member goes through all the tasks in order. It runs its own share, and
// then waits for each of the other shares to be finished, since the next task may read any row.
//
// A member that waits steals work. Owners claim their pieces from the front and thieves from the
// back, where the pieces are small. A share whose owner is asleep, busy with another model or
// missing is simply stolen whole, so the caller alone is enough to finish the list. An owner that
// arrives late finds the earlier tasks claimed, and passes them by.
//
// Pieces are counted through all tasks, and a count is never reset. To see the count that a task
// is due to reach is therefore to know that its share, and every earlier one, has been written.
#include "core/scheduler.hpp"

#include <array>
#include <atomic>
#include <bitset>
#include <optional>

#include "core/thread_pool.hpp"

namespace opdock {
namespace {

/// How long a thread waits before it takes a share of one piece from an owner who seems late.
/// To look any sooner would slow an owner who is merely busy.
constexpr Index kRoundsOfPatience = 256;

const void* upcoming_weights(const Task& task, Index member) {
  return task.upcoming_weights ? task.upcoming_weights[member] : nullptr;
}

/// The progress of the shares that one member of a team owns, task after task.
class Progress {
 public:
  void reset() {
    claims_.store({-1, 0, 0}, std::memory_order_relaxed);
    finished_.store(0, std::memory_order_relaxed);
  }

  /// Claims the first or the last unclaimed piece of a task's share, if there is one.
  std::optional<Index> claim(Index task, Index pieces, bool first) {
    Claims seen = claims_.load(std::memory_order_relaxed), next;
    do {
      if (seen.task > task) return std::nullopt;
      next =
          seen.task == task ? seen : Claims{static_cast<int>(task), 0, static_cast<short>(pieces)};
      if (next.begin == next.end) return std::nullopt;
      first ? ++next.begin : --next.end;
    } while (!claims_.compare_exchange_weak(seen, next, std::memory_order_relaxed));
    return first ? next.begin - 1 : next.end;
  }

  void finish_piece() { finished_.fetch_add(1, std::memory_order_release); }
  /// Counts the pieces of all tasks so far.
  Index finished() const { return finished_.load(std::memory_order_acquire); }

 private:
  /// The latest task that anyone has started on, and its unclaimed pieces.
  struct alignas(8) Claims {
    int task;
    short begin;
    short end;
  };

  alignas(kCacheLine) std::atomic<Claims> claims_;
  alignas(kCacheLine) std::atomic<Index> finished_;
};

class Team final : public Job {
 public:
  Team(const std::vector<Task>& tasks, Index threads, Workspaces workspaces)
      : tasks_(tasks), workspaces_(workspaces) {
    for (Index member = 0; member < threads; ++member) progress_[member].reset();
  }

  Status status() const { return Status(fault_); }

  void join(Index member) override {
    // By owner: its pieces in the tasks so far, and whether its last share was stolen whole.
    std::array<Index, kMostThreads> due{};
    std::bitset<kMostThreads> was_late;
    for (Index task = 0; task < length(tasks_); ++task) {
      const std::vector<Share>& shares = *tasks_[task].shares;
      const bool takes_part = member < length(shares);
      if (takes_part) work_on(task, member, member);
      for (Index turn = 1; turn <= length(shares); ++turn) {
        const Index owner = (member + turn) % length(shares), pieces = length(shares[owner]);
        const Index patience = pieces > 1 || was_late[owner] ? 0 : kRoundsOfPatience;
        due[owner] += pieces;
        was_late[owner] = false;
        for (Backoff backoff; progress_[owner].finished() < due[owner]; backoff.wait()) {
          if (takes_part && backoff.rounds() == patience)
            was_late[owner] = work_on(task, owner, member);
        }
      }
    }
  }

 private:
  /// Runs the unclaimed pieces of a share. Returns whether that was all of them.
  bool work_on(Index index, Index owner, Index member) {
    const Task& task = tasks_[index];
    const Share& share = (*task.shares)[owner];
    std::byte* workspace = workspaces_.data + member * workspaces_.stride;
    ThreadInfo thread{workspace, false, &fault_};
    Index count = 0;
    while (const std::optional<Index> piece =
               progress_[owner].claim(index, length(share), owner == member)) {
      const bool ends_share = owner == member && *piece + 1 == length(share);
      thread.upcoming_weights = ends_share ? upcoming_weights(task, member) : nullptr;
      task.kernel->run(task.operands, share[*piece], thread);
      progress_[owner].finish_piece();
      thread.resumes = true;
      ++count;
    }
    return count == length(share);
  }

  const std::vector<Task>& tasks_;
  Workspaces workspaces_;
  std::atomic<const char*> fault_{nullptr};
  std::array<Progress, kMostThreads> progress_;
};

Status run_alone(const std::vector<Task>& tasks, std::byte* workspace) {
  std::atomic<const char*> fault{nullptr};
  for (const Task& task : tasks) {
    const ThreadInfo thread{workspace, false, &fault, upcoming_weights(task, 0)};
    task.kernel->run(task.operands, task.shares->front().front(), thread);
  }
  return Status(fault);
}

}  // namespace

Status run_tasks(const std::vector<Task>& tasks, Index threads, Workspaces workspaces) {
  if (threads == 1) return run_alone(tasks, workspaces.data);
  Team team(tasks, threads, workspaces);
  run_with_helpers(team, threads - 1);
  return team.status();
}

Status run_kernel(const Kernel& kernel, const Operands& operands, const Window& window,
                  Index threads) {
  if (window.empty()) return {};
  const std::vector<Share> shares = share_out(kernel, window, threads);
  const Index stride = round_up(kernel.workload().workspace_bytes, kCacheLine);
  struct alignas(kCacheLine) Line {
    std::byte bytes[kCacheLine];
  };
  std::vector<Line> memory(length(shares) * stride / kCacheLine);
  const Workspaces workspaces{reinterpret_cast<std::byte*>(memory.data()), stride};
  return run_tasks({{&kernel, operands, &shares}}, length(shares), workspaces);
}

}  // namespace opdock
