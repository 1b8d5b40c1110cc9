// The steps of attention: for a tile of queries, a lane each, and for a few queries.
#pragma once

#include <type_traits>

#include "attention/microkernels.hpp"
#include "float/micro/epilogue.hpp"
#include "float/micro/normalize.hpp"
#include "simd/prefetch.hpp"

namespace opdock::OPDOCK_ISA {

#if defined(OPDOCK_SIMD_NEON)
constexpr int kQueryVectors = 4;
constexpr int kProductRows = 4;
#else
constexpr int kQueryVectors = 2;
constexpr int kProductRows = kRegisters > 16 ? 8 : 6;
#endif
constexpr Index kTileQueries = kQueryVectors * kLanes;

template <int Rows>
OPDOCK_NOINLINE OPDOCK_FLATTEN void attention_tile(const StridedMatrix& matrix, Index first,
                                                   const float* tile, const float* rescales,
                                                   float* sums) {
  const float* rows[Rows];
  OPDOCK_UNROLL
  for (int row = 0; row < Rows; ++row) {
    rows[row] = stepped(matrix.data, lesser(first + row, matrix.rows - 1) * matrix.row_stride);
  }
  const auto place = [&](int row, int vector) {
    return sums + row * kTileQueries + vector * kLanes;
  };
  Tile<Rows, kQueryVectors> product;
  product.for_each([&](Floats& sum, int row, int vector) {
    sum = rescales ? load(place(row, vector)) * load(rescales + vector * kLanes) : splat(0);
  });
  const Index stride = matrix.depth_stride, end = matrix.depth * stride;
  for (Index at = 0; at != end; at += stride, tile += kTileQueries) {
    Floats queries[kQueryVectors];
    OPDOCK_UNROLL
    for (int vector = 0; vector < kQueryVectors; ++vector) {
      queries[vector] = load(tile + vector * kLanes);
    }
    product.for_each([&](Floats& sum, int row, int vector) {
      add_product(sum, splat(rows[row][at]), queries[vector]);
    });
  }
  product.for_each([&](Floats& sum, int row, int vector) { store(place(row, vector), sum); });
}

inline void multiply_query_tile(const StridedMatrix& matrix, const float* tile,
                                const float* rescales, float* sums) {
  for (Index first = 0; first < matrix.rows; first += kProductRows) {
    attention_tile<kProductRows>(matrix, first, tile, rescales, sums + first * kTileQueries);
  }
}

OPDOCK_INLINE Floats masked(Floats scores, Floats mask, float fill) {
  return mask == fill ? mask : scores + mask;
}

inline void add_to_tile(const float* values, float fill, Index rows, float* tile) {
  for (Index row = 0; row < rows; ++row) {
    const Floats value = splat(values[row]);
    OPDOCK_UNROLL
    for (int vector = 0; vector < kQueryVectors; ++vector, tile += kLanes) {
      store(tile, masked(load(tile), value, fill));
    }
  }
}

inline void add_tiles(const float* other, float fill, Index rows, float* tile) {
  for (Index at = 0; at < rows * kTileQueries; at += kLanes) {
    store(tile + at, masked(load(tile + at), load(other + at), fill));
  }
}

/// What to take from scores. While all are -inf their weights must be zero, and not NaN.
OPDOCK_INLINE Floats shift_for(Floats peak) { return peak == -kInfinity ? splat(0) : peak; }

OPDOCK_FLATTEN inline void weigh_tile(float* scores, Index keys, RunningSoftmax& softmax) {
  for (Index at = 0; at < kTileQueries; at += kLanes) {
    const auto place = [&](Index key) { return scores + key * kTileQueries + at; };
    const Floats before = load(softmax.peaks + at);
    const Floats peak =
        at_least(before, fold<Peak>(keys, [&](Index key) { return load(place(key)); }));
    const Floats shift = shift_for(peak), rescale = exp(before - shift);
    Floats total = load(softmax.totals + at) * rescale;
    for (Index key = 0; key < keys; ++key) {
      const Floats weight = exp(load(place(key)) - shift);
      store(place(key), weight);
      total += weight;
    }
    store(softmax.peaks + at, peak);
    store(softmax.totals + at, total);
    store(softmax.rescales + at, rescale);
  }
}

/// The queries that share each load of a key or a value, with four sums for each.
constexpr int kRowQueries = kRegisters > 16 ? 4 : 3;

/// Calls `visit` with `count` as a constant.
template <int Most = kRowQueries, class Visit>
OPDOCK_INLINE void with_query_count(Index count, Visit visit) {
  if constexpr (Most > 1) {
    if (count < Most) return with_query_count<Most - 1>(count, visit);
  }
  visit(std::integral_constant<int, Most>{});
}

OPDOCK_INLINE Lookahead lookahead_of(const QueryRows& rows) {
  return {rows.data, rows.count * rows.channels * Index{sizeof(float)}, rows.upcoming};
}

OPDOCK_INLINE void prefetch_for(const float* data, Index count, const Lookahead& ahead) {
  const Index distance = ahead.from(data);
  for (Index at = 0; at < count * Index{sizeof(float)}; at += kCacheLine)
    prefetch_at(data, distance + at);
}

template <int Queries>
OPDOCK_INLINE void score_keys_for(const QueryRows rows, const float* queries, float* scores) {
  constexpr int kKeys = 4;
  const float* keys = rows.data;
  const Index count = rows.count, depth = rows.channels;
  const Lookahead ahead = lookahead_of(rows);
  for (Index first = 0; first < count; first += kKeys) {
    if (rows.upcoming) prefetch_for(keys + first * depth, kKeys * depth, ahead);
    Tile<Queries, kKeys> tile{};
    const auto add = [&](Index at, Index lanes) {
      Floats parts[Queries];
      OPDOCK_UNROLL
      for (int query = 0; query < Queries; ++query) {
        parts[query] = load_up_to(queries + query * depth + at, lanes);
      }
      OPDOCK_UNROLL
      for (int key = 0; key < kKeys; ++key) {
        const Floats own = load_up_to(keys + lesser(first + key, count - 1) * depth + at, lanes);
        OPDOCK_UNROLL
        for (int query = 0; query < Queries; ++query) {
          add_product(tile.sums[query][key], own, parts[query]);
        }
      }
    };
    Index at = 0;
    for (; at + kLanes <= depth; at += kLanes) add(at, kLanes);
    if (at < depth) add(at, depth - at);
    OPDOCK_UNROLL
    for (int query = 0; query < Queries; ++query) {
      const auto& [a, b, c, d] = tile.sums[query];
      Floats packed = add_pairs(add_pairs(a, b), add_pairs(c, d));
      OPDOCK_UNROLL
      for (Index lanes = kLanes; lanes > kKeys; lanes /= 2) packed = add_pairs(packed, packed);
      store_up_to(scores + query * kScoreRows + first, packed, kKeys);
    }
  }
}

OPDOCK_FLATTEN inline void score_keys(const QueryRows& rows, const float* queries, float* scores) {
  with_query_count(rows.queries, [&](auto count) { score_keys_for<count>(rows, queries, scores); });
}

OPDOCK_FLATTEN inline void weigh_row(float* scores, Index count, RunningSoftmax& softmax,
                                     Index query) {
  const auto itself = [](Floats x) { return x; };
  const Floats before = splat(softmax.peaks[query]);
  const Floats peak = at_least(before, splat(fold_run<Peak>(scores, count, itself)));
  const Floats shift = shift_for(peak);
  transform(count, scores, [&](Floats x) { return exp(x - shift); }, scores);
  const float rescale = exp(before - shift)[0];
  softmax.peaks[query] = peak[0];
  softmax.totals[query] = softmax.totals[query] * rescale + fold_run<Sum>(scores, count, itself);
  softmax.rescales[query] = rescale;
}

/// Mixes `Vectors` of channels from `first` on, of which a single one may be partial.
template <int Queries, int Vectors>
OPDOCK_INLINE void mix_channels(const QueryRows rows, Index first, Index lanes,
                                const float* weights, const float* rescales, float* sums) {
  const auto place = [&](int query, int vector) {
    return sums + query * rows.channels + first + vector * kLanes;
  };
  Tile<Queries, Vectors> mixed;
  mixed.for_each([&](Floats& sum, int query, int vector) {
    sum = load_up_to(place(query, vector), lanes) * rescales[query];
  });
  const float* values = rows.data + first;
  const Lookahead ahead = lookahead_of(rows);
  for (Index key = 0; key < rows.count; ++key, values += rows.channels) {
    if (rows.upcoming && first == 0) prefetch_for(values, rows.channels, ahead);
    OPDOCK_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      const Floats value = load_up_to(values + vector * kLanes, lanes);
      OPDOCK_UNROLL
      for (int query = 0; query < Queries; ++query) {
        add_product(mixed.sums[query][vector], value, splat(weights[query * kScoreRows + key]));
      }
    }
  }
  mixed.for_each(
      [&](Floats& sum, int query, int vector) { store_up_to(place(query, vector), sum, lanes); });
}

OPDOCK_FLATTEN inline void mix_values(const QueryRows& rows, const float* weights,
                                      const float* rescales, float* sums) {
  with_query_count(rows.queries, [&](auto count) {
    Index at = 0;
    for (; at + 4 * kLanes <= rows.channels; at += 4 * kLanes) {
      mix_channels<count, 4>(rows, at, kLanes, weights, rescales, sums);
    }
    for (; at < rows.channels; at += kLanes) {
      mix_channels<count, 1>(rows, at, rows.channels - at, weights, rescales, sums);
    }
  });
}

OPDOCK_FLATTEN inline void scale(const float* input, Index count, float factor, float* output) {
  transform(count, output, [&](Floats x) { return x * factor; }, input);
}

OPDOCK_FLATTEN inline void soft_cap(float* scores, Index count, float cap) {
  transform(count, scores, [&](Floats x) { return cap * tanh(x / cap); }, scores);
}

}  // namespace opdock::OPDOCK_ISA
