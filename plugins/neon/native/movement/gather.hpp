// Gathers. The inputs are a tensor and indices; an index that is out of range is a fault.
#pragma once

#include "movement/axes.hpp"
#include "movement/indices.hpp"

namespace opdock {

/// Takes `count` items from each table of [batch, outer, lengths..., item_bytes]. The indices are
/// [batch, count, one for each of `lengths`].
///
/// Window: the items of the output.
class GatherKernel final : public Kernel {
 public:
  struct Config {
    Index batch;
    Index outer;
    std::vector<Index> lengths;
    Index item_bytes;
    Index count;
    Index index_size;
    bool from_end;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "gather"; }
  Range input_rows(Index input, Range items) const override;
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  Config config_;
};

/// Takes one element for each index: see ElementIndices. Window: the rows of the indices.
class GatherElementsKernel final : public Kernel {
 public:
  struct Config {
    Index element_size;
    std::vector<Index> shape;
    std::vector<Index> index_shape;
    Index axis;
    Index index_size;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "gather_elements"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  ElementIndices indices_;
  Index element_size_ = 0;
  Index index_size_ = 0;
};

}  // namespace opdock
