#pragma once

#include <memory>
#include <vector>

#include "core/aligned.hpp"
#include "core/shape.hpp"
#include "packed/microkernels.hpp"

namespace opdock {

/// A matrix as a model has it. Each row starts on a byte, and the first code is in the lowest bits.
struct StoredMatrix {
  const std::uint8_t* data;
  Index rows;
  Index row_bytes;
  Index depth;
  /// 4 or 8 for codes, and 16 for float16, which needs none of the rest.
  Index bits;
  bool is_signed;
  Index block_size;
  /// One for each block of each row. A single zero point serves them all.
  const float* scales;
  Index scale_count;
  const float* zero_points;
  Index zero_point_count;
  bool is_bfloat = false;
};

/// The weights of a fully connected layer, in the panels that microkernels.hpp describes.
class PackedWeights {
 public:
  /// Throws std::invalid_argument unless the parts fit together, and blocks are whole steps.
  explicit PackedWeights(const StoredMatrix& matrix);

  const PackedMicrokernels& micro() const { return *micro_; }
  const FloatMicrokernels& float_micro() const { return *float_micro_; }
  const PanelLayout& layout() const { return layout_; }
  Index channels() const { return channels_; }
  Index depth() const { return depth_; }
  Index padded_depth() const { return layout_.blocks * layout_.block_values; }
  Index bytes() const { return length(packed_); }
  Index panels() const { return divide_up(channels_, kPanelChannels); }

  /// As many as there are of `count` panels.
  PackedPanel panel(Index index, Index count = 1) const {
    const Index first = index * kPanelChannels;
    return {packed_.data() + index * layout_.panel_bytes, &layout_, first,
            lesser(channels_ - first, count * kPanelChannels)};
  }

 private:
  void pack_codes(const StoredMatrix& matrix, Index channel, std::uint8_t* panel) const;

  const PackedMicrokernels* micro_ = &packed_microkernels();
  const FloatMicrokernels* float_micro_ = &float_microkernels();
  Index channels_;
  Index depth_;
  PanelLayout layout_;
  AlignedVector<std::uint8_t> packed_;
};

/// A float32 matrix in 16 bits, or null unless bfloat16 or float16 holds every value exactly.
std::shared_ptr<PackedWeights> narrowed_weights(const float* matrix, Index rows, Index depth);

}  // namespace opdock
