#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/aligned.hpp"
#include "core/shape.hpp"
#include "quantized_conv/microkernels.hpp"

namespace opdock {

/// Filters as a model stores them: [output channel][height][width][input channel of the group].
struct ByteFilters {
  const std::uint8_t* data;
  bool is_signed;
  ImageShape shape;
  /// The filters take these in turn, and start again when they run out.
  std::vector<std::int64_t> zero_points;

  Index filter_size() const { return shape.height * shape.row_size(); }
  Status validate() const;
  /// Writes one channel's filter less its zero point.
  void centre(Index channel, std::int16_t* target) const;
};

/// Integer filters, packed for one instruction set.
class PackedFilters {
 public:
  /// Whether there are `filters`, and whether they fit the window and the channels.
  static Status validate(const PackedFilters* filters, const Geometry& geometry);

  PackedFilters(const PackedFilters&) = delete;

  const QuantizedConvMicrokernels& micro() const { return *micro_; }
  const ImageShape& shape() const { return shape_; }
  Index bytes() const { return length(packed_); }
  const std::vector<ProductPanel>& panels() const { return panels_; }
  Range channels_of(Range panels) const;
  /// The furthest that a weight is from its zero point.
  int widest_weight() const { return greatest_ > -least_ ? greatest_ : -least_; }
  /// The sum of each channel's filter.
  const std::vector<std::int64_t>& sums() const { return sums_; }
  /// For each channel, the greatest size that its product with any input can have.
  const std::vector<std::int64_t>& largest_sums() const { return largest_sums_; }

  ProductPanels panels_in(Range range, bool prefetch) const {
    return {panels_.data() + range.begin, panels_.data() + range.end, prefetch};
  }

 protected:
  /// Throws std::invalid_argument unless the filters are valid.
  PackedFilters(const ByteFilters& filters, Index groups);

  /// Fills `panels_`, whose channels are set. `arrange(filter, row)` writes a centred filter's
  /// values, in the order of their use, over `depth` zeros. A lane takes `step` of them at a time.
  using Arrange = std::function<void(const std::int16_t* filter, std::int16_t* row)>;
  void pack(const ByteFilters& filters, Index depth, Index step, const Arrange& arrange);

  const QuantizedConvMicrokernels* micro_ = &quantized_conv_microkernels();
  ImageShape shape_;
  Index groups_;
  int least_ = UINT8_MAX;
  int greatest_ = -UINT8_MAX;
  std::optional<int> narrowed_from_;
  std::vector<ProductPanel> panels_;
  AlignedVector<std::uint8_t> packed_;

 private:
  std::vector<std::int64_t> sums_;
  std::vector<std::int64_t> largest_sums_;
};

/// The filters of a dense or grouped convolution. They serve every input shape.
class QuantizedConvWeights final : public PackedFilters {
 public:
  /// `dilated` says that the columns of the window will not be neighbours.
  QuantizedConvWeights(const ByteFilters& filters, Index groups, bool dilated);

  /// The runs of neighbouring values in a row of the window, and the values in each.
  Index runs() const { return runs_; }
  Index run_values() const { return shape_.row_size() / runs_; }
  /// Weights less their zero point, as uint8 models have them, may not fit a signed byte. This much
  /// was then taken from each, so every sum must gain it times the sum of the pixel's window.
  int offset() const { return offset_; }
  /// Large weights stay bytes even where products take 16 bits, and each panel is then widened
  /// before its use. This is the weight that a zero byte stands for.
  std::optional<int> narrowed_from() const { return narrowed_from_; }
  /// The size of the weights as products read them.
  Index multiplied_bytes() const { return bytes() * (narrowed_from_ ? 2 : 1); }

 private:
  /// Whether the weights fit signed bytes, as they are or less an `offset`.
  bool find_offset();
  /// About how many of the steps would be repeated: see `kMostPairSum`.
  double repeated_share(const ByteFilters& filters) const;
  void split_large_pairs();

  Index runs_ = 1;
  int offset_ = 0;
  std::vector<Index> repeated_positions_;
  std::vector<std::uint8_t> repeated_weights_;
};

/// Depthwise filters. A word holds the weights of one channel for rows of the window that lie one
/// below the other, so that one `dot` multiplies and adds a piece of a column.
class QuantizedDepthwiseWeights final : public PackedFilters {
 public:
  explicit QuantizedDepthwiseWeights(const ByteFilters& filters);

  /// The words in one column of the window.
  Index column_words() const { return divide_up(shape_.height, micro_->word_values); }
  /// A weight that does not fit its type is a sum of parts that do, each in a pass over the window.
  Index passes() const { return passes_; }

  /// Runs of panels whose channels are staged together, and the most channels that one has.
  const std::vector<Range>& chunks() const { return chunks_; }
  Index chunk_channels() const { return chunk_channels_; }

 private:
  void cut_into_chunks();

  Index passes_ = 1;
  std::vector<Range> chunks_;
  Index chunk_channels_ = 0;
};

}  // namespace opdock
