#include "attention/attention.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "float/subnormals.hpp"

namespace opdock {
namespace {

Range overlap(Range a, Range b) { return {greater(a.begin, b.begin), lesser(a.end, b.end)}; }

/// Blocks start at fixed positions, so that a query's result does not depend on its group.
Range first_block(Range keys) {
  return overlap({keys.begin, (keys.begin / kBlockKeys + 1) * kBlockKeys}, keys);
}

template <class Visit>
void for_each_block(Range keys, Visit visit) {
  for (; !keys.empty(); keys.begin = first_block(keys).end) visit(first_block(keys));
}

void add_mask(float mask, float fill, float& score) { score = mask == fill ? mask : score + mask; }

Status validate_cache(const CachedPositions& cache, const ImageShape& whole) {
  OPDOCK_CHECK(validate_counts({cache.store_batch, whole.height, cache.capacity, whole.channels}));
  OPDOCK_REQUIRE(cache.length >= 0 && cache.length <= lesser(cache.capacity, whole.width),
                 "the cache is too long");
  OPDOCK_REQUIRE(cache.store_batch == 0 ? cache.length == 0 : cache.store_batch >= whole.batch,
                 "the cache is outside its store");
  return {};
}

}  // namespace

/// The keys or the values of one head.
struct AttentionKernel::Rows {
  const float* cached;
  Index cached_length;
  const float* fresh;
  Index channels;

  /// Calls `visit(data, skipped, count)` for each run of `positions` that lies in one piece.
  template <class Visit>
  void for_each_run(Range positions, Visit visit) const {
    const Index split = clamped(cached_length, positions.begin, positions.end);
    if (positions.begin < split) {
      visit(cached + positions.begin * channels, 0, split - positions.begin);
    }
    if (split < positions.end) {
      visit(fresh + (split - cached_length) * channels, split - positions.begin,
            positions.end - split);
    }
  }

  const float* at(Index position) const {
    return position < cached_length ? cached + position * channels
                                    : fresh + (position - cached_length) * channels;
  }
};

struct AttentionKernel::Group {
  Index size;
  const float* queries;
  Rows keys;
  Rows values;
  float* output;
  /// The keys that any query sees, and those that each one does.
  Range seen;
  Range visible[kMostTileQueries];
  /// Each query's row of the mask, or null.
  const float* masks[kMostTileQueries];
};

Status AttentionKernel::validate(const Config& config) {
  const ImageShape &queries = config.queries, &values = config.values;
  OPDOCK_CHECK(queries.validate());
  OPDOCK_CHECK(validate_sizes({values.batch, values.height, values.channels}));
  OPDOCK_CHECK(validate_sizes({queries.pixels(), values.channels}));
  OPDOCK_CHECK(validate_counts(
      {values.batch, values.height, values.width, greater(values.channels, queries.channels)}));
  OPDOCK_REQUIRE(queries.batch == values.batch && queries.height % values.height == 0,
                 "the values do not fit the queries");
  OPDOCK_REQUIRE(greater(config.keys_before, config.keys_after) <= INT32_MAX,
                 "the window is too wide");
  OPDOCK_CHECK(validate_cache(config.cached_keys,
                              {values.batch, values.height, values.width, queries.channels}));
  OPDOCK_CHECK(validate_cache(config.cached_values, values));
  if (config.mask_shape.empty()) return {};
  OPDOCK_REQUIRE(config.mask_shape.size() == 4, "the mask must have four axes");
  const Index scores[] = {queries.batch, queries.height, queries.width, values.width};
  for (Index axis = 0; axis < 4; ++axis) {
    OPDOCK_REQUIRE(config.mask_shape[axis] == 1 || config.mask_shape[axis] == scores[axis],
                   "the mask does not fit the scores");
  }
  return validate_counts(config.mask_shape);
}

void AttentionKernel::configure(Config config) {
  config_ = std::move(config);
  micro_ = &attention_microkernels();
  movement_ = &movement_microkernels();
  const ImageShape &queries = config_.queries, &values = config_.values;
  const CachedPositions caches[] = {config_.cached_keys, config_.cached_values};
  const auto extent = [&](Index side, Index batch, Index positions) {
    const Index channels = side == 0 ? queries.channels : values.channels;
    return ImageShape{batch, values.height, positions, channels}.extent<float>();
  };
  inputs_ = {queries.extent<float>(), extent(0, values.batch, values.width - caches[0].length),
             extent(1, values.batch, values.width - caches[1].length)};
  output_ = ImageShape{1, queries.pixels(), 1, values.channels}.extent<float>();
  if (const std::vector<Index>& shape = config_.mask_shape; !shape.empty()) {
    Index size = 1;
    for (Index axis = 3; axis >= 0; size *= shape[axis--]) {
      mask_strides_[axis] = shape[axis] == 1 ? 0 : size;
    }
    inputs_.push_back(ImageShape{1, 1, 1, size}.extent<float>());
  }
  starts_input_ = length(inputs_);
  if (config_.has_starts) inputs_.push_back(ImageShape{queries.batch}.extent<std::int32_t>());
  for (const Index side : {0, 1}) {
    store_inputs_[side] = length(inputs_);
    const CachedPositions& cache = caches[side];
    if (cache.store_batch > 0) inputs_.push_back(extent(side, cache.store_batch, cache.capacity));
  }
  slots_input_ = length(inputs_);
  if (slots_input_ > store_inputs_[0]) inputs_.push_back(ImageShape{2}.extent<std::int32_t>());
  if (config_.has_sinks) inputs_.push_back(ImageShape{queries.height}.extent<float>());

  shared_rows_ = queries.height / values.height * queries.width;
  uses_tiles_ = 2 * shared_rows_ > micro_->tile_queries;
  const Index channels = queries.channels + values.channels;
  workload_.window = {{0, queries.pixels()}};
  workload_.cycles = 0.6 * queries.pixels() * (values.width + 8) * (channels + 24) / micro_->lanes;
  workload_.workspace_bytes =
      bytes_of<float>((channels + kMostProductRows + kScoreRows) * micro_->tile_queries);
  workload_.row_step = uses_tiles_ ? micro_->tile_queries : 1;
}

void AttentionKernel::run(const Operands& operands, const Window& window,
                          const ThreadInfo& thread) const {
  if (!has_slots_in_range(operands)) return thread.fault->store("a cache is outside its store");
  [[maybe_unused]] const FlushedSubnormals flushed;
  for_each_image(window.rows, shared_rows_, [&](Index key_head, Range rows) {
    for (Index first = rows.begin; first < rows.end; first += micro_->tile_queries) {
      const Group group =
          group_of(operands, key_head, overlap({first, first + micro_->tile_queries}, rows));
      RunningSoftmax softmax = softmax_before_keys(operands, key_head * shared_rows_ + first);
      if (uses_tiles_) {
        attend_as_tile(group, softmax, thread.workspace_as<float>());
      } else {
        const bool is_last = (key_head + 1) * shared_rows_ >= window.rows.end;
        const void* upcoming = is_last ? thread.upcoming_weights
                                       : rows_of(operands, 0, key_head + 1).at(group.seen.begin);
        attend_by_rows(group, softmax, thread.workspace_as<float>(),
                       upcoming ? upcoming : thread.workspace);
      }
      normalize(group, softmax);
    }
  });
}

bool AttentionKernel::has_slots_in_range(const Operands& operands) const {
  const auto is_in_range = [&](Index side, const CachedPositions& cache) {
    if (cache.length == 0) return true;
    const Index slot = operands.input<std::int32_t>(slots_input_)[side];
    return slot >= 0 && slot < cache.store_batch / config_.values.batch;
  };
  return is_in_range(0, config_.cached_keys) && is_in_range(1, config_.cached_values);
}

/// `side` is 0 for the keys, and 1 for the values.
AttentionKernel::Rows AttentionKernel::rows_of(const Operands& operands, Index side,
                                               Index key_head) const {
  const CachedPositions& cache = side == 0 ? config_.cached_keys : config_.cached_values;
  const Index channels = (side == 0 ? config_.queries : config_.values).channels;
  const Index fresh = key_head * (config_.values.width - cache.length) * channels;
  Rows rows{nullptr, cache.length, operands.input<float>(1 + side) + fresh, channels};
  if (cache.length > 0) {
    const Index slot = operands.input<std::int32_t>(slots_input_)[side];
    const Index head = slot * config_.values.batch * config_.values.height + key_head;
    rows.cached = operands.input<float>(store_inputs_[side]) + head * cache.capacity * channels;
  }
  return rows;
}

/// `key_head` counts through the batch, and `rows` through the queries that share it.
AttentionKernel::Group AttentionKernel::group_of(const Operands& operands, Index key_head,
                                                 Range rows) const {
  const auto [batch, heads, positions, depth] = config_.queries;
  const Index keys = config_.values.width, item = key_head / config_.values.height;
  const Index first_row = key_head * shared_rows_ + rows.begin;
  const Index start =
      config_.has_starts ? operands.input<std::int32_t>(starts_input_)[item] : keys - positions;
  Group group{};
  group.size = rows.size();
  group.queries = operands.input<float>(0) + first_row * depth;
  group.keys = rows_of(operands, 0, key_head);
  group.values = rows_of(operands, 1, key_head);
  group.output = operands.output<float>() + first_row * config_.values.channels;
  for (Index query = 0; query < group.size; ++query) {
    const Index row = first_row + query, position = row % positions, own = start + position;
    Range& visible = group.visible[query];
    visible.begin = config_.keys_before < 0 ? 0 : greater(own - config_.keys_before, 0);
    visible.end = config_.keys_after < 0 ? keys : lesser(own + config_.keys_after + 1, keys);
    group.seen = group.seen.hull(visible);
    if (config_.mask_shape.empty()) continue;
    group.masks[query] = operands.input<float>(3) + item * mask_strides_[0] +
                         row / positions % heads * mask_strides_[1] + position * mask_strides_[2];
  }
  return group;
}

/// A sink is a score that the softmax has met already.
RunningSoftmax AttentionKernel::softmax_before_keys(const Operands& operands,
                                                    Index first_row) const {
  RunningSoftmax softmax{};
  std::fill_n(softmax.peaks, kMostTileQueries, -INFINITY);
  if (!config_.has_sinks) return softmax;
  const float* sinks = operands.input<float>(length(inputs_) - 1);
  for (Index query = 0; query < micro_->tile_queries; ++query) {
    const float sink = sinks[(first_row + query) / config_.queries.width % config_.queries.height];
    softmax.peaks[query] = sink;
    softmax.totals[query] = sink == -INFINITY ? 0 : 1;
  }
  return softmax;
}

void AttentionKernel::attend_as_tile(const Group& group, RunningSoftmax& softmax,
                                     float* workspace) const {
  const Index width = micro_->tile_queries;
  const Index depth = config_.queries.channels, channels = config_.values.channels;
  float *queries = workspace, *scores = queries + depth * width,
        *sums = scores + kScoreRows * width;
  if (group.size < width) std::fill_n(queries, depth * width, 0.0f);
  std::fill_n(sums, (channels + kMostProductRows) * width, 0.0f);
  transpose_floats(*movement_, group.queries, depth, group.size, depth, queries, width);
  micro_->scale(queries, depth * width, config_.scale, queries);
  for_each_block(group.seen, [&](Range keys) {
    group.keys.for_each_run(keys, [&](const float* data, Index skipped, Index count) {
      micro_->multiply_tile({data, count, depth, depth, 1}, queries, nullptr,
                            scores + skipped * width);
    });
    if (config_.soft_cap > 0) micro_->soft_cap(scores, keys.size() * width, config_.soft_cap);
    mask_tile(group, keys, scores);
    micro_->weigh_tile(scores, keys.size(), softmax);
    group.values.for_each_run(keys, [&](const float* data, Index skipped, Index count) {
      micro_->multiply_tile({data, channels, count, 1, channels}, scores + skipped * width,
                            softmax.rescales, sums);
      std::fill_n(softmax.rescales, width, 1.0f);
    });
  });
  transpose_floats(*movement_, sums, width, channels, group.size, group.output, channels);
}

/// A tile has a row for each key and a mask one for each query, so the mask is transposed first.
void AttentionKernel::add_own_masks(const Group& group, Range keys, float* scores) const {
  const Index width = micro_->tile_queries, stride = mask_strides_[2];
  alignas(kCacheLine) float turned[kBlockKeys * kMostTileQueries];
  if (group.size < width) std::fill_n(turned, keys.size() * width, 0.0f);
  for (Index first = 0, end; first < group.size; first = end) {
    end = first + 1;
    while (end < group.size && group.masks[end] - group.masks[end - 1] == stride) ++end;
    transpose_floats(*movement_, group.masks[first] + keys.begin, stride, end - first, keys.size(),
                     turned + first, width, true);
  }
  micro_->add_tiles(turned, config_.fill, keys.size(), scores);
}

void AttentionKernel::mask_tile(const Group& group, Range keys, float* scores) const {
  const Index width = micro_->tile_queries, key_stride = mask_strides_[3];
  const auto is_first_row = [&](const float* row) { return row == group.masks[0]; };
  const bool is_shared =
      key_stride == 1 && std::all_of(group.masks, group.masks + group.size, is_first_row);
  if (is_shared)
    micro_->add_to_tile(group.masks[0] + keys.begin, config_.fill, keys.size(), scores);
  if (key_stride == 1 && !is_shared) add_own_masks(group, keys, scores);
  for (Index query = 0; query < group.size; ++query) {
    const auto score = [&](Index key) -> float& {
      return scores[(key - keys.begin) * width + query];
    };
    if (const float* mask = group.masks[query]; mask != nullptr && key_stride == 0) {
      for (Index key = keys.begin; key < keys.end; ++key) {
        add_mask(*mask, config_.fill, score(key));
      }
    }
    const Range visible = group.visible[query];
    for (Index key = keys.begin; key < lesser(visible.begin, keys.end); ++key)
      score(key) = -INFINITY;
    for (Index key = greater(visible.end, keys.begin); key < keys.end; ++key)
      score(key) = -INFINITY;
  }
}

void AttentionKernel::attend_by_rows(const Group& group, RunningSoftmax& softmax, float* workspace,
                                     const void* upcoming) const {
  const Index depth = config_.queries.channels, channels = config_.values.channels;
  float *queries = workspace, *all_scores = queries + group.size * depth;
  micro_->scale(group.queries, group.size * depth, config_.scale, queries);
  std::fill_n(group.output, group.size * channels, 0.0f);
  const Index passes = divide_up(group.size, micro_->row_queries);
  const Index most_sharers = divide_up(group.size, passes);
  for_each_block(group.seen, [&](Range block) {
    // Visits neighbouring queries that see the same keys of the block.
    const auto for_each_sharers = [&](auto visit) {
      for (Range sharers{0, 1}; sharers.begin < group.size; sharers.begin = sharers.end++) {
        const Range keys = overlap(block, group.visible[sharers.begin]);
        for (; sharers.end < lesser(sharers.begin + most_sharers, group.size); ++sharers.end) {
          const Range other = overlap(block, group.visible[sharers.end]);
          if (other.begin != keys.begin || other.end != keys.end) break;
        }
        if (!keys.empty()) visit(sharers, keys, all_scores + sharers.begin * kScoreRows);
      }
    };
    // The first queries bring a block from memory, and the others find it in the cache.
    const void* next = group.values.at(block.begin);
    for_each_sharers([&](Range sharers, Range keys, float* scores) {
      group.keys.for_each_run(keys, [&](const float* data, Index skipped, Index count) {
        micro_->score_keys({data, count, depth, sharers.size(), std::exchange(next, nullptr)},
                           queries + sharers.begin * depth, scores + skipped);
      });
      for (Index query = sharers.begin; query < sharers.end; ++query, scores += kScoreRows) {
        if (config_.soft_cap > 0) micro_->soft_cap(scores, keys.size(), config_.soft_cap);
        if (const float* mask = group.masks[query]) {
          for (Index at = 0; at < keys.size(); ++at) {
            add_mask(mask[(keys.begin + at) * mask_strides_[3]], config_.fill, scores[at]);
          }
        }
        micro_->weigh_row(scores, keys.size(), softmax, query);
      }
    });

    next = block.end < group.seen.end ? group.keys.at(block.end) : upcoming;
    for_each_sharers([&](Range sharers, Range keys, const float* weights) {
      float* rescales = softmax.rescales + sharers.begin;
      group.values.for_each_run(keys, [&](const float* data, Index skipped, Index count) {
        micro_->mix_values({data, count, channels, sharers.size(), std::exchange(next, nullptr)},
                           weights + skipped, rescales, group.output + sharers.begin * channels);
        std::fill_n(rescales, sharers.size(), 1.0f);
      });
    });
  });
}

void AttentionKernel::normalize(const Group& group, const RunningSoftmax& softmax) const {
  const Index channels = config_.values.channels;
  for (Index query = 0; query < group.size; ++query) {
    float* output = group.output + query * channels;
    const float total = softmax.totals[query];
    // With no weight at all, the sums are zero already, or NaN where a value is not finite.
    const bool has_no_keys = config_.values.width == 0;
    if (total == 0 && (config_.zeroed_rows != ZeroedRows::none || has_no_keys)) continue;
    if (std::isnan(total) && config_.zeroed_rows == ZeroedRows::nan) {
      std::fill_n(output, channels, 0.0f);
      if (group.visible[query].empty()) continue;
      // Weights of zero still make NaN of a value that is not finite, as the definition's do.
      group.values.for_each_run(group.visible[query], [&](const float* data, Index, Index count) {
        for (Index at = 0; at < count * channels; ++at) output[at % channels] += 0 * data[at];
      });
      continue;
    }
    micro_->scale(output, channels, 1 / total, output);
  }
}

}  // namespace opdock
