// The micro-kernels of attention and of rotary positions. Strides and sizes count elements.
#pragma once

#include "core/index.hpp"

namespace opdock {

/// The most queries that any instruction set has in a tile, and the most rows of a product.
constexpr Index kMostTileQueries = 32;
constexpr Index kMostProductRows = 8;

/// A multiple of the rows of every product, whose scores stay in the first-level cache.
constexpr Index kBlockKeys = 96;

/// The room for a query's scores of one block, some of which may be written needlessly.
constexpr Index kScoreRows = kBlockKeys + kMostProductRows;

/// A matrix whose element (row, k) is at `data[row * row_stride + k * depth_stride]`.
struct StridedMatrix {
  const float* data;
  Index rows;
  Index depth;
  Index row_stride;
  Index depth_stride;
};

/// A softmax that gets its scores a block at a time, for each query of a tile. Weights are powers
/// of a score less the greatest so far, so each block rescales what was summed before it.
struct RunningSoftmax {
  float peaks[kMostTileQueries];
  float totals[kMostTileQueries];
  float rescales[kMostTileQueries];
};

/// Neighbouring keys or values, and the number of queries that all meet them.
struct QueryRows {
  const float* data;
  Index count;
  Index channels;
  Index queries;
  /// What will be read after these rows, or null if they are at hand and need no prefetching.
  const void* upcoming;
};

struct AttentionMicrokernels {
  Index lanes;
  /// A tile has a row of so many floats for each key or channel: one for each query.
  Index tile_queries;
  /// The most that `QueryRows` may have.
  Index row_queries;

  /// sums = sums * rescales + matrix * tile, or with no `rescales` just the product. It writes
  /// up to kMostProductRows further rows.
  void (*multiply_tile)(const StridedMatrix&, const float* tile, const float* rescales,
                        float* sums);
  /// Adds one value to each row of a tile, or a whole other tile. A value that equals `fill` is
  /// stored instead.
  void (*add_to_tile)(const float* values, float fill, Index rows, float* tile);
  void (*add_tiles)(const float* other, float fill, Index rows, float* tile);
  /// Turns a tile of scores into weights.
  void (*weigh_tile)(float* scores, Index keys, RunningSoftmax&);

  /// The same three steps for a few queries, whose scores lie kScoreRows apart.
  void (*score_keys)(const QueryRows& keys, const float* queries, float* scores);
  void (*weigh_row)(float* scores, Index count, RunningSoftmax&, Index query);
  void (*mix_values)(const QueryRows& values, const float* weights, const float* rescales,
                     float* sums);

  void (*scale)(const float* input, Index count, float factor, float* output);
  /// cap * tanh(score / cap)
  void (*soft_cap)(float* scores, Index count, float cap);
  /// Turns pairs of `count` values: neighbours if `interleaved`, and else one from each half.
  void (*rotate)(const float* input, const float* cosines, const float* sines, Index count,
                 bool interleaved, float* output);
};

// clang-format off
namespace portable { extern const AttentionMicrokernels kAttentionMicrokernels; }
namespace neon { extern const AttentionMicrokernels kAttentionMicrokernels; }
namespace avx2 { extern const AttentionMicrokernels kAttentionMicrokernels; }
namespace avx512 { extern const AttentionMicrokernels kAttentionMicrokernels; }
// clang-format on

/// The table of the active instruction set.
const AttentionMicrokernels& attention_microkernels();

}  // namespace opdock
