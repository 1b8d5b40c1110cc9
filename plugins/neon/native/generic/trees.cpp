// A walk down a tree is a chain of dependent loads, and its branches cannot be predicted. So
// several walks go in step and without branches, and the processor overlaps their loads. A block of
// rows goes through one tree before the next, which keeps the tree in the cache; with few rows, the
// walks that go together are those of neighbouring trees.
#include "generic/trees.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace opdock {
namespace {

constexpr Index kWalks = 8;
constexpr Index kBlockRows = 256;
constexpr double kCyclesOfLevel = 4;

/// Takes each walk from its link to a leaf. One that has arrived waits for the others.
template <class T>
void walk(const typename Forest<T>::Node* nodes, const T* const (&rows)[kWalks],
          std::int32_t (&links)[kWalks]) {
  // A leaf's link is negative, so the sign of this says whether all are at leaves.
  std::int32_t all = -1;
  for (const std::int32_t link : links) all &= link;
  while (all >= 0) {
    all = -1;
    for (Index at = 0; at < kWalks; ++at) {
      const std::int32_t link = links[at], has_arrived = link >> 31;
      const auto& node = nodes[link & ~has_arrived];
      const T value = rows[at][node.feature];
      const std::int32_t next = node.links[(value > node.threshold) + 2 * (value != value)];
      links[at] = (link & has_arrived) | (next & ~has_arrived);
      all &= links[at];
    }
  }
}

}  // namespace

template <class T>
Status Forest<T>::validate() const {
  const Index count = length(starts);
  OPDOCK_CHECK(validate_sizes({width, columns}));
  OPDOCK_REQUIRE(length(leaves) == count * width, "the leaves do not fit their starts");
  for (const Index start : starts) {
    OPDOCK_REQUIRE(start >= 0 && start + width <= columns, "a leaf lies outside the columns");
  }
  const auto leads_on = [&](Index link, Index from) {
    return link < 0 ? link >= -count : link > from && link < length(nodes);
  };
  for (const Link root : roots) OPDOCK_REQUIRE(leads_on(root, -1), "a root is out of range");
  for (Index from = 0; from < length(nodes); ++from) {
    OPDOCK_REQUIRE(nodes[from].feature >= 0, "a feature is negative");
    for (const Link link : nodes[from].links) {
      OPDOCK_REQUIRE(leads_on(link, from), "a link leads neither to a leaf nor to a later node");
    }
  }
  return {};
}

template <class T>
Index Forest<T>::count_features() const {
  Index count = 0;
  for (const Node& node : nodes) count = std::max(count, Index{node.feature} + 1);
  return count;
}

template <class T>
Status TreesKernel<T>::validate(const Config& config) {
  OPDOCK_REQUIRE(config.forest != nullptr, "there are no trees");
  OPDOCK_REQUIRE(config.features >= config.forest->features, "a row lacks a feature");
  OPDOCK_CHECK(validate_sizes({config.rows, config.forest->columns}));
  return validate_sizes({config.rows, config.features});
}

template <class T>
void TreesKernel<T>::configure(Config config) {
  config_ = std::move(config);
  const Forest<T>& forest = *config_.forest;
  inputs_ = {{config_.rows, bytes_of<T>(config_.features), bytes_of<T>(1)}};
  output_ = {config_.rows, bytes_of<T>(forest.columns), bytes_of<T>(1)};
  const double trees = static_cast<double>(forest.roots.size());
  const double depth = std::log2(2 + static_cast<double>(forest.nodes.size()) / (trees + 1));
  workload_.window = {{0, config_.rows}};
  workload_.cycles = config_.rows * trees * (kCyclesOfLevel * depth + forest.width);
  workload_.row_step = kWalks;
}

template <class T>
template <class Combine>
void TreesKernel<T>::run_block(const T* input, Index rows, T* output, Combine combine) const {
  const Forest<T>& forest = *config_.forest;
  const Index width = forest.width, total = rows * length(forest.roots);
  Index tree = 0, row = 0;
  for (Index done = 0; done < total; done += kWalks) {
    const Index count = std::min(kWalks, total - done);
    const T* sources[kWalks];
    T* targets[kWalks];
    std::int32_t links[kWalks];
    for (Index at = 0; at < kWalks; ++at) {
      sources[at] = input + row * config_.features;
      targets[at] = output + row * forest.columns;
      links[at] = at < count ? forest.roots[tree] : -1;
      if (++row == rows) row = 0, ++tree;
    }
    walk<T>(forest.nodes.data(), sources, links);
    for (Index at = 0; at < count; ++at) {
      const Index leaf = ~links[at];
      if (forest.columns == 1) {
        *targets[at] = combine(*targets[at], forest.leaves[leaf]);
        continue;
      }
      const T* values = forest.leaves.data() + leaf * width;
      T* target = targets[at] + forest.starts[leaf];
      for (Index column = 0; column < width; ++column) {
        target[column] = combine(target[column], values[column]);
      }
    }
  }
}

template <class T>
void TreesKernel<T>::run(const Operands& operands, const Window& window, const ThreadInfo&) const {
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  const Index columns = config_.forest->columns;
  const auto run_with = [&](T first, auto combine) {
    for (Index row = window.rows.begin; row < window.rows.end; row += kBlockRows) {
      const Index rows = std::min(kBlockRows, window.rows.end - row);
      T* output = operands.output<T>() + row * columns;
      std::fill_n(output, rows * columns, first);
      run_block(operands.input<T>() + row * config_.features, rows, output, combine);
    }
  };
  switch (config_.combination) {
    case LeafCombination::add:
      return run_with(0, [](T a, T b) { return a + b; });
    case LeafCombination::max:
      return run_with(-kInfinity, [](T a, T b) { return a > b || a != a ? a : b; });
    case LeafCombination::min:
      return run_with(kInfinity, [](T a, T b) { return a < b || a != a ? a : b; });
  }
}

template struct Forest<float>;
template struct Forest<double>;
template class TreesKernel<float>;
template class TreesKernel<double>;

}  // namespace opdock
