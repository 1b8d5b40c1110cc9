// Ensembles of decision trees, as opdock's TreeEnsemble defines them.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/shape.hpp"

namespace opdock {

/// Trees that have been checked. They outlive the kernels of any one number of rows.
template <class T>
struct Forest {
  /// A link is the index of a node, or the complement of that of a leaf.
  using Link = std::int32_t;

  struct Node {
    T threshold;
    std::int32_t feature;
    /// For a value that is not greater, one that is, and NaN.
    Link links[3];
  };

  /// Every walk must end at a leaf whose values lie within the columns.
  Status validate() const;
  /// How many elements a row must have.
  Index count_features() const;

  std::vector<Link> roots;
  std::vector<Node> nodes;
  /// `width` values for each leaf, which go to the columns from its start on.
  std::vector<T> leaves;
  std::vector<std::int32_t> starts;
  Index width = 0;
  Index columns = 0;
  Index features = 0;
};

enum class LeafCombination { add, max, min };

/// From [rows, features] to [rows, columns]. Window: the rows.
template <class T>
class TreesKernel final : public Kernel {
 public:
  struct Config {
    std::shared_ptr<Forest<T>> forest;
    LeafCombination combination;
    Index rows;
    Index features;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "trees"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  template <class Combine>
  void run_block(const T* input, Index rows, T* output, Combine combine) const;

  Config config_;
};

}  // namespace opdock
