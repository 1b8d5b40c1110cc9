#pragma once

#include <vector>

#include "core/shares.hpp"

namespace opdock {

/// A kernel with its operands and the shares of its window.
struct Task {
  const Kernel* kernel;
  Operands operands;
  const std::vector<Share>* shares;
  /// Null, or `ThreadInfo::upcoming_weights` for the end of each share.
  const void* const* upcoming_weights = nullptr;
};

/// Memory for the members of a team: `stride` bytes for each.
struct Workspaces {
  std::byte* data = nullptr;
  Index stride = 0;
};

/// Runs the tasks in order, on one team of `threads`: the most shares that any task has.
Status run_tasks(const std::vector<Task>& tasks, Index threads, Workspaces workspaces);

/// Runs a window of a single kernel, with a workspace of its own.
Status run_kernel(const Kernel& kernel, const Operands& operands, const Window& window,
                  Index threads);

}  // namespace opdock
