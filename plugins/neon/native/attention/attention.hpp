// Attention, which never stores more than a small block of its scores.
//
// The queries that share a head of keys lie one after the other, and are taken in groups. A group
// meets the keys a block at a time: it scores them, turns the scores into weights by a running
// softmax, and adds the weighted values to its sums. Blocks that a window hides from the whole
// group are skipped. Keys and values are read where they are, so a long cache costs no copy.
//
// With many queries, a group is a tile with one query in each lane, and both steps are matrix
// products. With few, as when a model decodes one token, lanes run along the channels instead,
// and the time is that of reading the cache once.
#pragma once

#include "attention/microkernels.hpp"
#include "core/shape.hpp"
#include "movement/microkernels.hpp"

namespace opdock {

/// Which queries give zeros: none, those whose scores are all -inf, or all whose weights are NaN.
enum class ZeroedRows { none, hidden, nan };

/// The first positions of the keys or the values, if they lie apart from the rest. They are in a
/// store of [store_batch, heads, capacity, channels], which has a slot for each whole batch.
struct CachedPositions {
  /// Zero if there is no store.
  Index store_batch;
  Index capacity;
  Index length;
};

/// Inputs: queries, and the keys and values that are not cached; then the mask, the starts, the
/// store of keys and that of values, if there are any. After stores come two int32, the slots of
/// the keys and of the values. They are an input, so that all layers can share one kernel.
/// Last come the sinks, if there are any. Window: the queries of all heads.
class AttentionKernel final : public Kernel {
 public:
  struct Config {
    /// [batch, heads, positions, channels], where positions count the cached ones too.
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
    CachedPositions cached_keys;
    CachedPositions cached_values;
    /// A value of the mask that takes the place of a score. None equals NaN.
    float fill;
    /// Whether each head of queries has one more score, which weighs no value.
    bool has_sinks;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "attention"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  struct Rows;
  struct Group;

  bool has_slots_in_range(const Operands& operands) const;
  Rows rows_of(const Operands& operands, Index side, Index key_head) const;
  Group group_of(const Operands& operands, Index key_head, Range rows) const;
  RunningSoftmax softmax_before_keys(const Operands& operands, Index first_row) const;
  void attend_as_tile(const Group& group, RunningSoftmax& softmax, float* workspace) const;
  void add_own_masks(const Group& group, Range keys, float* scores) const;
  void mask_tile(const Group& group, Range keys, float* scores) const;
  /// `upcoming` is what the thread will read after this group's keys and values.
  void attend_by_rows(const Group& group, RunningSoftmax& softmax, float* workspace,
                      const void* upcoming) const;
  void normalize(const Group& group, const RunningSoftmax& softmax) const;

  const AttentionMicrokernels* micro_ = nullptr;
  const MovementMicrokernels* movement_ = nullptr;
  Config config_;
  /// The queries of one head of keys.
  Index shared_rows_ = 0;
  bool uses_tiles_ = false;
  /// The positions among the inputs: of the starts, the stores of keys and of values, and the
  /// slots.
  Index starts_input_ = 0;
  Index store_inputs_[2] = {};
  Index slots_input_ = 0;
  /// Zero along an axis that is broadcast.
  Index mask_strides_[4] = {};
};

}  // namespace opdock
