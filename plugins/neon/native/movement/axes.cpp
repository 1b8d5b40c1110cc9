#include "movement/axes.hpp"

namespace opdock {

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
  copy_runs(element, pattern, {kPatternBytes / bytes, 0, bytes}, bytes);
  for (Index at = 0; at < total; at += kPatternBytes) {
    std::memcpy(target + lesser(at, total - kPatternBytes), pattern, kPatternBytes);
  }
}

}  // namespace opdock
