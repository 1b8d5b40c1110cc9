#include "movement/axes.hpp"

#include <cstdint>

namespace opdock {
namespace {

template <class T>
std::uint64_t repeated_in_word(const std::byte* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value * (UINT64_MAX / static_cast<T>(-1));
}

}  // namespace

std::vector<Axis> merged_axes(const std::vector<Index>& shape, const std::vector<Index>& strides,
                              Index element_size) {
  std::vector<Axis> axes;
  Index target_stride = product(shape) * element_size;
  for (Index index = 0; index < length(shape); ++index) {
    if (shape[index] == 1) continue;
    target_stride /= shape[index];
    Axis axis{shape[index], strides[index] * element_size, target_stride};
    if (!axes.empty() && axes.back().source_stride == axis.size * axis.source_stride) {
      axis.size *= axes.back().size;
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  return axes;
}

void copy_runs(const std::byte* source, std::byte* target, Axis axis, Index bytes) {
  with_copier(bytes, [=](auto copy) {
    for (Index run = 0; run < axis.size; ++run) {
      copy(target + run * axis.target_stride, source + run * axis.source_stride);
    }
  });
}

void fill_elements(const std::byte* element, Index bytes, Index count, std::byte* target) {
  constexpr Index kPatternBytes = 16;
  const Index total = count * bytes;
  if (total < 4 * kPatternBytes) return copy_runs(element, target, {count, 0, bytes}, bytes);
  std::byte pattern[kPatternBytes];
  if (bytes == kPatternBytes) {
    std::memcpy(pattern, element, kPatternBytes);
  } else {
    const std::uint64_t word = bytes == 1   ? repeated_in_word<std::uint8_t>(element)
                               : bytes == 2 ? repeated_in_word<std::uint16_t>(element)
                               : bytes == 4 ? repeated_in_word<std::uint32_t>(element)
                                            : repeated_in_word<std::uint64_t>(element);
    using Words = std::uint64_t __attribute__((vector_size(kPatternBytes)));
    const Words words{word, word};
    std::memcpy(pattern, &words, kPatternBytes);
  }
  for (Index at = 0; at < total; at += 4 * kPatternBytes) {
    std::byte* line = target + lesser(at, total - 4 * kPatternBytes);
#pragma GCC unroll 4
    for (Index part = 0; part < 4; ++part)
      std::memcpy(line + part * kPatternBytes, pattern, kPatternBytes);
  }
}

}  // namespace opdock
