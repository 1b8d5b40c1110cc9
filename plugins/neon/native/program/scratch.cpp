#include "program/scratch.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <queue>
#include <set>

namespace opdock {
namespace {

using Order = std::vector<Index>;

/// Placing the largest first packs better, and takes time that grows with the square of this.
constexpr Index kMostPlacedBySize = 512;

Index padded(const Block& block) { return round_up(block.bytes, kCacheLine); }

template <class Key>
Order sorted_by(Order order, Key key) {
  std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return key(a) < key(b); });
  return order;
}

/// Each block takes the lowest gap that the earlier ones leave during its life.
Packing place_in_order(const std::vector<Block>& blocks, const Order& order) {
  Packing packing{std::vector<Index>(blocks.size())};
  Order by_offset;
  for (const Index index : order) {
    const Block& block = blocks[index];
    Index& offset = packing.offsets[index];
    for (const Index other : by_offset) {
      if (blocks[other].last < block.first || block.last < blocks[other].first) continue;
      if (packing.offsets[other] - offset >= padded(block)) break;
      offset = greater(offset, packing.offsets[other] + padded(blocks[other]));
    }
    const auto is_higher = [&](Index other) { return packing.offsets[other] > offset; };
    by_offset.insert(std::find_if(by_offset.begin(), by_offset.end(), is_higher), index);
    packing.bytes = greater(packing.bytes, offset + padded(block));
  }
  return packing;
}

/// The gaps in memory that grows at its end.
class Gaps {
 public:
  Index end() const { return end_; }

  /// The smallest gap that is large enough.
  Index take(Index bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      erase(offset);
      if (size > bytes) insert(offset + bytes, size - bytes);
      return offset;
    }
    Index offset = end_;
    if (!sizes_.empty() && sizes_.rbegin()->first + sizes_.rbegin()->second == end_) {
      erase(offset = sizes_.rbegin()->first);
    }
    end_ = offset + bytes;
    return offset;
  }

  void give_back(Index offset, Index bytes) {
    if (sizes_.count(offset + bytes)) bytes += erase(offset + bytes);
    const auto next = sizes_.lower_bound(offset);
    if (next != sizes_.begin() && std::prev(next)->first + std::prev(next)->second == offset) {
      offset = std::prev(next)->first;
      bytes += erase(offset);
    }
    insert(offset, bytes);
  }

 private:
  void insert(Index offset, Index bytes) {
    sizes_[offset] = bytes;
    by_size_.insert({bytes, offset});
  }
  Index erase(Index offset) {
    const Index bytes = sizes_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::map<Index, Index> sizes_;
  std::set<std::pair<Index, Index>> by_size_;
  Index end_ = 0;
};

/// As an allocator would, while the steps go by.
Packing place_in_time(const std::vector<Block>& blocks, const Order& used) {
  Packing packing{std::vector<Index>(blocks.size())};
  Gaps gaps;
  const auto ends_later = [&](Index a, Index b) { return blocks[a].last > blocks[b].last; };
  std::priority_queue<Index, Order, decltype(ends_later)> live(ends_later);
  for (const Index index : sorted_by(used, [&](Index at) { return blocks[at].first; })) {
    for (; !live.empty() && blocks[live.top()].last < blocks[index].first; live.pop()) {
      gaps.give_back(packing.offsets[live.top()], padded(blocks[live.top()]));
    }
    packing.offsets[index] = gaps.take(padded(blocks[index]));
    live.push(index);
  }
  packing.bytes = gaps.end();
  return packing;
}

/// The bytes in use at the start of each block, which is where they can be most.
std::vector<Index> loads(const std::vector<Block>& blocks, const Order& used) {
  std::vector<Index> load(blocks.size());
  for (const Index index : used) {
    for (const Index other : used) {
      const Index step = blocks[index].first;
      if (blocks[other].first <= step && step <= blocks[other].last)
        load[index] += padded(blocks[other]);
    }
  }
  return load;
}

/// Each size up to `largest_apart` has a region of its own, and the larger ones share one.
Packing pack_in_regions(const std::vector<Block>& blocks, Index largest_apart) {
  std::map<Index, Order> regions;
  for (Index index = 0; index < length(blocks); ++index) {
    regions[blocks[index].bytes <= largest_apart ? blocks[index].bytes : -1].push_back(index);
  }
  Packing whole{std::vector<Index>(blocks.size())};
  for (const auto& [size, members] : regions) {
    std::vector<Block> own;
    for (const Index index : members) own.push_back(blocks[index]);
    const Packing region = pack_blocks(own);
    for (Index at = 0; at < length(members); ++at) {
      whole.offsets[members[at]] = whole.bytes + region.offsets[at];
    }
    whole.bytes += region.bytes;
  }
  return whole;
}

}  // namespace

Packing pack_blocks(const std::vector<Block>& blocks) {
  Order used;
  for (Index index = 0; index < length(blocks); ++index) {
    if (blocks[index].bytes > 0) used.push_back(index);
  }
  Packing best = place_in_time(blocks, used);
  if (used.empty() || length(used) > kMostPlacedBySize) return best;

  // Neither order is always the better: the largest blocks first, or the fullest steps first.
  const std::vector<Index> load = loads(blocks, used);
  const Index least_possible = *std::max_element(load.begin(), load.end());
  const auto try_order = [&](const Order& order) {
    Packing packing = place_in_order(blocks, order);
    if (packing.bytes < best.bytes) best = std::move(packing);
  };
  const Order by_size = sorted_by(used, [&](Index at) { return -blocks[at].bytes; });
  if (best.bytes > least_possible) try_order(by_size);
  if (best.bytes > least_possible) {
    std::vector<Index> fullest(blocks.size());
    for (const Index index : used) {
      for (const Index other : used) {
        const Index step = blocks[other].first;
        if (blocks[index].first <= step && step <= blocks[index].last) {
          fullest[index] = greater(fullest[index], load[other]);
        }
      }
    }
    try_order(sorted_by(by_size, [&](Index at) { return -fullest[at]; }));
  }
  return best;
}

Packing pack_blocks_for_threads(const std::vector<Block>& blocks, Index budget) {
  constexpr Index kKiB = 1024;
  for (const Index largest_apart : {std::numeric_limits<Index>::max(), 512 * kKiB, 128 * kKiB}) {
    Packing packing = pack_in_regions(blocks, largest_apart);
    if (packing.bytes <= budget) return packing;
  }
  return pack_blocks(blocks);
}

}  // namespace opdock
