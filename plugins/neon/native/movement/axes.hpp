#pragma once

#include <cstring>
#include <vector>

#include "core/shape.hpp"

namespace opdock {

/// One axis of a copy. Strides count bytes.
struct Axis {
  Index size;
  Index source_stride;
  Index target_stride;
};

struct Offsets {
  Index source = 0;
  Index target = 0;
};

/// The offsets of the `position`th element of `axes`, counted with the last axis fastest.
inline Offsets offsets_at(const std::vector<Axis>& axes, Index position) {
  Offsets offsets;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    offsets.source += position % axis->size * axis->source_stride;
    offsets.target += position % axis->size * axis->target_stride;
    position /= axis->size;
  }
  return offsets;
}

inline Index count_positions(const std::vector<Axis>& axes) {
  Index count = 1;
  for (const Axis& axis : axes) count *= axis.size;
  return count;
}

/// The axes of a copy into a dense target, without those of size one, and with neighbours merged
/// where the source allows it. `strides` are the source's, in elements.
std::vector<Axis> merged_axes(const std::vector<Index>& shape, const std::vector<Index>& strides,
                              Index element_size);

/// Calls `visit(copy)`, where `copy(target, source)` moves `bytes`. Short runs get a copy that is
/// inlined: a call to memcpy would take several times as long.
template <class Visit>
void with_copier(Index bytes, Visit visit) {
  const auto by_words = [&](auto word) {
    visit([bytes](std::byte* target, const std::byte* source) {
      constexpr Index kWord = sizeof word;
      std::memcpy(target, source, kWord);
      if (bytes > kWord) std::memcpy(target + bytes - kWord, source + bytes - kWord, kWord);
    });
  };
  if (bytes < 2) return by_words(std::array<char, 1>{});
  if (bytes < 4) return by_words(std::array<char, 2>{});
  if (bytes < 8) return by_words(std::array<char, 4>{});
  if (bytes < 16) return by_words(std::array<char, 8>{});
  if (bytes < 32) return by_words(std::array<char, 16>{});
  if (bytes <= 64) return by_words(std::array<char, 32>{});
  if (bytes <= 128) return by_words(std::array<char, 64>{});
  visit(
      [bytes](std::byte* target, const std::byte* source) { std::memcpy(target, source, bytes); });
}

/// Copies `axis.size` runs of `bytes` each.
void copy_runs(const std::byte* source, std::byte* target, Axis axis, Index bytes);

/// Writes `count` copies of an element of 1, 2, 4, 8 or 16 bytes.
void fill_elements(const std::byte* element, Index bytes, Index count, std::byte* target);

/// A rough cost of moving so many bytes.
inline double copy_cycles(Index bytes) { return static_cast<double>(bytes) / 16; }

}  // namespace opdock
