#include "attention/attention.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "float/subnormals.hpp"

namespace opdock {
namespace {

/// A multiple of the rows of every product, whose scores stay in the first-level cache.
constexpr Index kBlockKeys = 96;
constexpr Index kScoreRows = kBlockKeys + kMostProductRows;

Range overlap(Range a, Range b) { return {greater(a.begin, b.begin), lesser(a.end, b.end)}; }

/// Blocks start at fixed positions, so that a query's result does not depend on its group.
template <class Visit>
void for_each_block(Range keys, Visit visit) {
  if (keys.empty()) return;
  for (Index first = keys.begin / kBlockKeys * kBlockKeys; first < keys.end; first += kBlockKeys) {
    visit(overlap({first, first + kBlockKeys}, keys));
  }
}

}  // namespace

struct AttentionKernel::Group {
  Index size;
  const float* queries;
  const float* keys;
  const float* values;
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
  const ImageShape &queries = config_.queries, &values = config_.values;
  const ImageShape keys{values.batch, values.height, values.width, queries.channels};
  inputs_ = {queries.extent<float>(), keys.extent<float>(), values.extent<float>()};
  output_ = ImageShape{1, queries.pixels(), 1, values.channels}.extent<float>();
  if (const std::vector<Index>& shape = config_.mask_shape; !shape.empty()) {
    Index size = 1;
    for (Index axis = 3; axis >= 0; size *= shape[axis--]) {
      mask_strides_[axis] = shape[axis] == 1 ? 0 : size;
    }
    inputs_.push_back(ImageShape{1, 1, 1, size}.extent<float>());
  }
  if (config_.has_starts) inputs_.push_back(ImageShape{queries.batch}.extent<std::int32_t>());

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
  [[maybe_unused]] const FlushedSubnormals flushed;
  for_each_image(window.rows, shared_rows_, [&](Index key_head, Range rows) {
    for (Index first = rows.begin; first < rows.end; first += micro_->tile_queries) {
      const Group group =
          group_of(operands, key_head, overlap({first, first + micro_->tile_queries}, rows));
      RunningSoftmax softmax{};
      std::fill_n(softmax.peaks, kMostTileQueries, -INFINITY);
      if (uses_tiles_) {
        attend_as_tile(group, softmax, thread.workspace_as<float>());
      } else {
        attend_by_rows(group, softmax, thread.workspace_as<float>());
      }
      normalize(group, softmax);
    }
  });
}

/// `key_head` counts through the batch, and `rows` through the queries that share it.
AttentionKernel::Group AttentionKernel::group_of(const Operands& operands, Index key_head,
                                                 Range rows) const {
  const auto [batch, heads, positions, depth] = config_.queries;
  const Index keys = config_.values.width, item = key_head / config_.values.height;
  const Index first_row = key_head * shared_rows_ + rows.begin;
  const Index start = config_.has_starts ? operands.input<std::int32_t>(length(inputs_) - 1)[item]
                                         : keys - positions;
  Group group{};
  group.size = rows.size();
  group.queries = operands.input<float>(0) + first_row * depth;
  group.keys = operands.input<float>(1) + key_head * keys * depth;
  group.values = operands.input<float>(2) + key_head * keys * config_.values.channels;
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

void AttentionKernel::attend_as_tile(const Group& group, RunningSoftmax& softmax,
                                     float* workspace) const {
  const Index width = micro_->tile_queries;
  const Index depth = config_.queries.channels, channels = config_.values.channels;
  float *queries = workspace, *scores = queries + depth * width,
        *sums = scores + kScoreRows * width;
  if (group.size < width) std::fill_n(queries, depth * width, 0.0f);
  std::fill_n(sums, (channels + kMostProductRows) * width, 0.0f);
  for (Index query = 0; query < group.size; ++query) {
    for (Index at = 0; at < depth; ++at) {
      queries[at * width + query] = group.queries[query * depth + at] * config_.scale;
    }
  }
  for_each_block(group.seen, [&](Range keys) {
    micro_->multiply_tile({group.keys + keys.begin * depth, keys.size(), depth, depth, 1}, queries,
                          nullptr, scores);
    if (config_.soft_cap > 0) micro_->soft_cap(scores, keys.size() * width, config_.soft_cap);
    mask_tile(group, keys, scores);
    micro_->weigh_tile(scores, keys.size(), softmax);
    micro_->multiply_tile(
        {group.values + keys.begin * channels, channels, keys.size(), 1, channels}, scores,
        softmax.rescales, sums);
  });
  for (Index query = 0; query < group.size; ++query) {
    for (Index at = 0; at < channels; ++at) {
      group.output[query * channels + at] = sums[at * width + query];
    }
  }
}

void AttentionKernel::mask_tile(const Group& group, Range keys, float* scores) const {
  const Index width = micro_->tile_queries, key_stride = mask_strides_[3];
  const auto is_first_row = [&](const float* row) { return row == group.masks[0]; };
  const bool is_shared =
      key_stride == 1 && std::all_of(group.masks, group.masks + group.size, is_first_row);
  if (is_shared) micro_->add_to_tile(group.masks[0] + keys.begin, keys.size(), scores);
  for (Index query = 0; query < group.size; ++query) {
    const auto score = [&](Index key) -> float& {
      return scores[(key - keys.begin) * width + query];
    };
    if (const float* mask = group.masks[query]; mask != nullptr && !is_shared) {
      for (Index key = keys.begin; key < keys.end; ++key) score(key) += mask[key * key_stride];
    }
    const Range visible = group.visible[query];
    for (Index key = keys.begin; key < lesser(visible.begin, keys.end); ++key)
      score(key) = -INFINITY;
    for (Index key = greater(visible.end, keys.begin); key < keys.end; ++key)
      score(key) = -INFINITY;
  }
}

void AttentionKernel::attend_by_rows(const Group& group, RunningSoftmax& softmax,
                                     float* workspace) const {
  const Index depth = config_.queries.channels, channels = config_.values.channels;
  float *queries = workspace, *all_scores = queries + group.size * depth;
  for (Index at = 0; at < group.size * depth; ++at) queries[at] = group.queries[at] * config_.scale;
  std::fill_n(group.output, group.size * channels, 0.0f);
  for_each_block(group.seen, [&](Range block) {
    const auto for_each_query = [&](auto visit) {
      for (Index query = 0; query < group.size; ++query) {
        const Range keys = overlap(block, group.visible[query]);
        if (!keys.empty()) visit(query, keys, all_scores + query * kScoreRows);
      }
    };
    // All queries read the block's keys while those are in the cache, and then its values.
    for_each_query([&](Index query, Range keys, float* scores) {
      micro_->score_keys(queries + query * depth, group.keys + keys.begin * depth, keys.size(),
                         depth, scores);
      if (config_.soft_cap > 0) micro_->soft_cap(scores, keys.size(), config_.soft_cap);
      if (const float* mask = group.masks[query]) {
        for (Index at = 0; at < keys.size(); ++at) {
          scores[at] += mask[(keys.begin + at) * mask_strides_[3]];
        }
      }
      micro_->weigh_row(scores, keys.size(), softmax, query);
    });
    for_each_query([&](Index query, Range keys, const float* weights) {
      micro_->mix_values(weights, group.values + keys.begin * channels, keys.size(), channels,
                         softmax.rescales[query], group.output + query * channels);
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
      for (Index key = group.visible[query].begin; key < group.visible[query].end; ++key) {
        for (Index at = 0; at < channels; ++at) output[at] += 0 * group.values[key * channels + at];
      }
      continue;
    }
    const float factor = 1 / total;
    for (Index at = 0; at < channels; ++at) output[at] *= factor;
  }
}

}  // namespace opdock
