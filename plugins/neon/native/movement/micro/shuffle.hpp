// Moves that are made of shuffles of single bytes.
#pragma once

#include "movement/micro/tiles.hpp"

namespace opdock::OPDOCK_ISA {

using Longs = std::uint64_t __attribute__((vector_size(kVectorBytes)));

/// Where a 64-bit lane of result `to` comes from, counted through all operands of `deal_squares`.
template <bool Deals, int Count>
constexpr int dealt_from(int to, int lane) {
  const int square = lane / 2, at = to * kSquares + square;
  return 2 * (Deals ? square * Count + to : at % Count * kSquares + at / Count) + lane % 2;
}

template <bool Deals, int To, int Count, int... Lane>
OPDOCK_INLINE Bytes dealt(const Bytes (&vectors)[Count], std::integer_sequence<int, Lane...>) {
  constexpr int kLongs = sizeof...(Lane), kPair = 2 * kLongs;
  const auto from_pair = [&](int first) {
    return __builtin_shufflevector(Longs(vectors[lesser(first, Count - 1)]),
                                   Longs(vectors[lesser(first + 1, Count - 1)]),
                                   dealt_from<Deals, Count>(To, Lane) % kPair...);
  };
  return Bytes(__builtin_shufflevector(
      from_pair(0), from_pair(2), Lane + dealt_from<Deals, Count>(To, Lane) / kPair * kLongs...));
}

/// Deals the squares of up to four vectors out to them in turn, as cards are dealt, or undoes that.
template <bool Deals, int Count>
OPDOCK_INLINE void deal_squares(Bytes (&vectors)[Count]) {
  constexpr auto kEachLane = std::make_integer_sequence<int, 2 * kSquares>{};
  const Bytes results[] = {dealt<Deals, 0>(vectors, kEachLane), dealt<Deals, 1>(vectors, kEachLane),
                           dealt<Deals, 2 % Count>(vectors, kEachLane),
                           dealt<Deals, 3 % Count>(vectors, kEachLane)};
  OPDOCK_UNROLL
  for (int at = 0; at < Count; ++at) vectors[at] = results[at];
}

/// A transpose with a side of 2, 3 or 4: pixels to planes, or back. 16 bytes from each plane make
/// as many times 16 bytes of pixels, and each result is put together from a shuffle of every
/// operand.
template <int Planes, bool ToPlanes>
OPDOCK_FLATTEN void regroup_vectors(const TransposeBlock block, const Regrouping& regrouping) {
  Bytes picks[Planes][Planes];
  OPDOCK_UNROLL
  for (int at = 0; at < Planes * Planes; ++at) {
    const std::uint8_t* indices = regrouping.picks[at / Planes][at % Planes];
    picks[at / Planes][at % Planes] = load_parts<kSquareBytes>([&](int) { return indices; });
  }
  const Index plane_bytes = (ToPlanes ? block.rows : block.columns) * regrouping.element_size;
  // The first and the last vector of a plane overlap the others, which are aligned.
  const auto plane = reinterpret_cast<std::uintptr_t>(ToPlanes ? block.target : block.source);
  const Index skew = plane % kVectorBytes / regrouping.element_size * regrouping.element_size;
  for (Index next = -skew; next < plane_bytes; next += kVectorBytes) {
    const Index at = clamped(next, 0, plane_bytes - kVectorBytes);
    Bytes sources[Planes];
    OPDOCK_UNROLL
    for (int from = 0; from < Planes; ++from) {
      sources[from] = load_as(block.source + (ToPlanes ? at * Planes + from * kVectorBytes
                                                       : from * block.source_stride + at));
    }
    if constexpr (ToPlanes) deal_squares<true>(sources);
    Bytes results[Planes] = {};
    OPDOCK_UNROLL
    for (int index = 0; index < Planes * Planes; ++index) {
      const int to = index / Planes, from = index % Planes;
      results[to] |= pick_bytes(sources[from], picks[to][from]);
    }
    if constexpr (!ToPlanes) deal_squares<false>(results);
    OPDOCK_UNROLL
    for (int to = 0; to < Planes; ++to) {
      store_as(block.target +
                   (ToPlanes ? to * block.target_stride + at : at * Planes + to * kVectorBytes),
               results[to]);
    }
  }
}

template <int Planes = Regrouping::kMostPlanes>
void regroup(const TransposeBlock& block, const Regrouping& regrouping) {
  if constexpr (Planes > 2) {
    if (regrouping.planes < Planes) return regroup<Planes - 1>(block, regrouping);
  }
  regrouping.to_planes ? regroup_vectors<Planes, true>(block, regrouping)
                       : regroup_vectors<Planes, false>(block, regrouping);
}

OPDOCK_FLATTEN inline void shuffle_row(const RowShuffle& shuffle, const std::uint8_t* source,
                                       std::uint8_t* target) {
  const Bytes fill = load_parts<kSquareBytes>([&](int) { return shuffle.fill; });
  const Index *offsets = shuffle.offsets, last = shuffle.row_bytes - kVectorBytes;
  const std::uint8_t* all_picks = shuffle.picks;
  const auto next_vector = [&] {
    const Bytes picks = load_as(all_picks);
    const Bytes bytes = load_parts<kSquareBytes>([&](int part) { return source + offsets[part]; });
    all_picks += kVectorBytes;
    offsets += kSquares;
    return picks == kNoByte ? fill : pick_bytes(bytes, picks);
  };
  for (Index at = 0; at < last; at += kVectorBytes) store_as(target + at, next_vector());
  store_as(target + last, next_vector());
}

}  // namespace opdock::OPDOCK_ISA
