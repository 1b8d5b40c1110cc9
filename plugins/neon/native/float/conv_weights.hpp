#pragma once

#include <vector>

#include "core/aligned.hpp"
#include "core/shape.hpp"
#include "float/panels.hpp"

namespace opdock {

/// The filters of a convolution, as [output channel][height][width][input channel of the group].
struct Filters {
  const float* data;
  ImageShape shape;
};

/// Filters packed for the matrix product of one instruction set. They serve every input shape.
template <class T>
class BasicConvWeights {
 public:
  struct Panel : PanelCut {
    /// The first input channel of the panel's group.
    Index input_channel;
    Index offset;
  };

  /// `dilated` is for windows with gaps between their columns.
  /// Throws std::invalid_argument unless `groups` divides the filters.
  BasicConvWeights(const Filters& filters, Index groups, bool dilated = false);

  const BasicFloatMicrokernels<T>& micro() const { return *micro_; }
  const ImageShape& shape() const { return shape_; }
  Index groups() const { return groups_; }
  /// The runs of memory in one row of a window: one, or else one for each pixel.
  Index runs_in_row() const { return runs_in_row_; }
  Index run_length() const { return shape_.row_size() / runs_in_row_; }
  Index bytes() const { return bytes_of<T>(length(packed_)); }
  const std::vector<Panel>& panels() const { return panels_; }

  /// The arguments for panel `index`, which fetch panel `next` meanwhile if there is one.
  BasicGemmPanel<T> gemm_panel(Index index, Index next) const;

 private:
  const BasicFloatMicrokernels<T>* micro_;
  ImageShape shape_;
  Index groups_;
  Index runs_in_row_;
  std::vector<Panel> panels_;
  UnwrittenVector<T> packed_;
};
using ConvWeights = BasicConvWeights<float>;

}  // namespace opdock
