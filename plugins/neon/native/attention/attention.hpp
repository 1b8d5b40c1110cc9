// Attention, which never stores more than a small block of its scores.
//
// The queries that share a head of keys lie one after the other, and are taken in groups. A group
// meets the keys a block at a time: it scores them, turns the scores into weights by a running
// softmax, and adds the weighted values to its sums. Blocks that a window hides from the whole
// group are skipped. Keys and values are read where they are, so a long cache costs no copy.
//
// With many queries, a group is a tile with one query in each lane, and both steps are matrix
// products. With few, as when a model decodes one token, lanes run along the channels instead.
#pragma once

#include "attention/microkernels.hpp"
#include "core/shape.hpp"

namespace opdock {

/// Which queries give zeros: none, those whose scores are all -inf, or all whose weights are NaN.
enum class ZeroedRows { none, hidden, nan };

/// Inputs: queries, keys and values; then the mask and the starts, if there are any.
/// Window: the queries of all heads.
class AttentionKernel final : public Kernel {
 public:
  struct Config {
    /// [batch, heads, positions, channels]
    ImageShape queries;
    ImageShape values;
    /// The mask's shape, which broadcasts to the scores. Empty if there is no mask.
    std::vector<Index> mask_shape;
    /// Whether an int32 for each of the batch gives the first query's position among the keys.
    bool has_starts;
    /// How many keys a query sees on each side of its own position. Negative for all.
    Index keys_before;
    Index keys_after;
    float scale;
    float soft_cap;
    ZeroedRows zeroed_rows;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "attention"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  struct Group;

  Group group_of(const Operands& operands, Index key_head, Range rows) const;
  void attend_as_tile(const Group& group, RunningSoftmax& softmax, float* workspace) const;
  void mask_tile(const Group& group, Range keys, float* scores) const;
  void attend_by_rows(const Group& group, RunningSoftmax& softmax, float* workspace) const;
  void normalize(const Group& group, const RunningSoftmax& softmax) const;

  const AttentionMicrokernels* micro_ = nullptr;
  Config config_;
  /// The queries of one head of keys.
  Index shared_rows_ = 0;
  bool uses_tiles_ = false;
  /// Zero along an axis that is broadcast.
  Index mask_strides_[4] = {};
};

}  // namespace opdock
