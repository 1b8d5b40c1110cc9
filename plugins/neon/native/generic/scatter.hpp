#pragma once

#include <optional>

#include "generic/loops.hpp"
#include "movement/axes.hpp"
#include "movement/indices.hpp"

namespace opdock {

/// What scatters share. The output is the first input, with updates put or combined into it in
/// their order. It may have that input's address, and then only the updates cost anything. An
/// index that is out of range is a fault, and is found before anything is written.
///
/// Inputs: the tensor, the indices and the updates. Window: one row.
class ScatterKernel : public Kernel {
 protected:
  /// A function of the old value and the update. Without one, the update replaces the value.
  using Combine = std::optional<ElementLoop>;

  static Status validate_scatter(const Combine& combine, Index element_size, Index index_size);
  /// The tensor, the indices and the updates have so many elements.
  void configure_scatter(Combine combine, Index element_size, Index index_size, Index elements,
                         Index indices, Index updates);
  void copy_tensor(const Operands& operands) const;
  /// Applies `count` updates from `first` on to the elements from `position` on.
  void update(const Operands& operands, Index first, Index count, Index position) const;

  Index index_size() const { return inputs_[1].row_bytes; }

 private:
  Combine combine_;
};

/// Updates `count` items of [lengths..., item_size]. The indices are [count, one for each length].
class ScatterItemsKernel final : public ScatterKernel {
 public:
  struct Config {
    Combine combine;
    Index element_size;
    std::vector<Index> lengths;
    Index item_size;
    Index count;
    Index index_size;
    bool from_end;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "scatter"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  Config config_;
};

/// Updates one element for each index: see ElementIndices.
class ScatterElementsKernel final : public ScatterKernel {
 public:
  struct Config {
    Combine combine;
    Index element_size;
    std::vector<Index> shape;
    std::vector<Index> index_shape;
    Index axis;
    Index index_size;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "scatter_elements"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  ElementIndices indices_;
};

}  // namespace opdock
