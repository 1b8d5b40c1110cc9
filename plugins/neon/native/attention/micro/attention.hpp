// The steps of attention: for a tile of queries, a lane each, and for a single query.
#pragma once

#include "attention/microkernels.hpp"
#include "float/micro/epilogue.hpp"
#include "float/micro/normalize.hpp"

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

inline void add_to_tile(const float* values, Index rows, float* tile) {
  for (Index row = 0; row < rows; ++row) {
    const Floats value = splat(values[row]);
    OPDOCK_UNROLL
    for (int vector = 0; vector < kQueryVectors; ++vector, tile += kLanes) {
      store(tile, load(tile) + value);
    }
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

/// A long cache comes from memory, so the next block is fetched while this one is worked on.
OPDOCK_INLINE Floats load_and_prefetch(const float* source, Index lanes, Index depth) {
  __builtin_prefetch(source + kBlockKeys * depth, 0, 2);
  return load_up_to(source, lanes);
}

OPDOCK_FLATTEN inline void score_keys(const float* query, const float* keys, Index count,
                                      Index depth, float* scores) {
  constexpr int kKeys = 4;
  for (Index first = 0; first < count; first += kKeys) {
    Floats sums[kKeys] = {};
    const auto add = [&](Index at, Index lanes) {
      const Floats part = load_up_to(query + at, lanes);
      OPDOCK_UNROLL
      for (int key = 0; key < kKeys; ++key) {
        const float* own = keys + lesser(first + key, count - 1) * depth;
        sums[key] = multiply_add(load_and_prefetch(own + at, lanes, depth), part, sums[key]);
      }
    };
    Index at = 0;
    for (; at + kLanes <= depth; at += kLanes) add(at, kLanes);
    if (at < depth) add(at, depth - at);
    Floats packed = add_pairs(add_pairs(sums[0], sums[1]), add_pairs(sums[2], sums[3]));
    for (Index lanes = kLanes; lanes > kKeys; lanes /= 2) packed = add_pairs(packed, packed);
    store_up_to(scores + first, packed, kKeys);
  }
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

/// Mixes `Vectors` of channels, of which a single one may be partial.
template <int Vectors>
OPDOCK_INLINE void mix_channels(const float* weights, const float* values, Index count, Index depth,
                                Index lanes, float rescale, float* sums) {
  Tile<1, Vectors> mixed;
  mixed.for_each(
      [&](Floats& sum, int, int at) { sum = load_up_to(sums + at * kLanes, lanes) * rescale; });
  for (Index key = 0; key < count; ++key, values += depth) {
    const Floats weight = splat(weights[key]);
    mixed.for_each([&](Floats& sum, int, int at) {
      sum = multiply_add(load_and_prefetch(values + at * kLanes, lanes, depth), weight, sum);
    });
  }
  mixed.for_each([&](Floats& sum, int, int at) { store_up_to(sums + at * kLanes, sum, lanes); });
}

OPDOCK_FLATTEN inline void mix_values(const float* weights, const float* values, Index count,
                                      Index depth, float rescale, float* sums) {
  Index at = 0;
  for (; at + 8 * kLanes <= depth; at += 8 * kLanes) {
    mix_channels<8>(weights, values + at, count, depth, kLanes, rescale, sums + at);
  }
  for (; at + 4 * kLanes <= depth; at += 4 * kLanes) {
    mix_channels<4>(weights, values + at, count, depth, kLanes, rescale, sums + at);
  }
  for (; at < depth; at += kLanes) {
    mix_channels<1>(weights, values + at, count, depth, depth - at, rescale, sums + at);
  }
}

OPDOCK_FLATTEN inline void soft_cap(float* scores, Index count, float cap) {
  transform(count, scores, [&](Floats x) { return cap * tanh(x / cap); }, scores);
}

}  // namespace opdock::OPDOCK_ISA
