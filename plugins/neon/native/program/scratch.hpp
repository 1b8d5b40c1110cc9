// Where in scratch memory the tensors between steps live.
#pragma once

#include <vector>

#include "core/index.hpp"

namespace opdock {

/// Memory that is in use from one step to another, both included.
struct Block {
  Index bytes = 0;
  Index first = -1;
  Index last = -1;
};

struct Packing {
  /// One for each block, on a cache line. Two overlap only if they share no step.
  std::vector<Index> offsets;
  Index bytes = 0;
};

Packing pack_blocks(const std::vector<Block>& blocks);

/// The same for several threads, in no more than `budget` bytes if that can be done.
///
/// A thread that writes where another's rows of an earlier tensor were must take each line from
/// that other core's cache, which can cost more than the work. Tensors of one size are divided
/// alike, so as far as the budget allows, only those share memory.
Packing pack_blocks_for_threads(const std::vector<Block>& blocks, Index budget);

}  // namespace opdock
