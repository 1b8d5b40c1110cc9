#include "movement/strided_copy.hpp"

namespace opdock {

Status StridedCopyKernel::validate(const Config& config) {
  OPDOCK_CHECK(validate_element_size(config.element_size));
  OPDOCK_CHECK(validate_sizes({config.input_size}));
  OPDOCK_CHECK(validate_sizes(config.shape));
  OPDOCK_REQUIRE(config.shape.size() == config.strides.size(), "each axis needs one stride");
  double lowest = static_cast<double>(config.offset), highest = lowest;
  for (Index axis = 0; axis < length(config.shape); ++axis) {
    const double travel =
        static_cast<double>(config.shape[axis] - 1) * static_cast<double>(config.strides[axis]);
    (travel < 0 ? lowest : highest) += travel;
  }
  OPDOCK_REQUIRE(lowest >= 0 && highest < static_cast<double>(config.input_size),
                 "the view reaches outside the input");
  return {};
}

void StridedCopyKernel::configure(Config config) {
  const Index element_size = config.element_size;
  offset_ = config.offset * element_size;
  axes_ = merged_axes(config.shape, config.strides, element_size);
  Index run_bytes = element_size;
  if (!axes_.empty() && axes_.back().source_stride == element_size) {
    run_bytes *= axes_.back().size;
    axes_.pop_back();
  }
  if (axes_.empty()) axes_.push_back({1, 0, 0});

  const Index runs = count_positions(axes_);
  inputs_ = {{1, config.input_size * element_size}};
  output_ = {1, runs * run_bytes};
  workload_.window = {{0, runs}, {0, run_bytes}};
  workload_.cycles = copy_cycles(output_.bytes()) + static_cast<double>(runs);
}

Index StridedCopyKernel::short_lines(Index run, Index end) const {
  // So many stay in the first-level cache from one pass to the next.
  constexpr Index kMostLines = 128;
  const Axis& line = axes_.back();
  if (axes_.size() < 2 || line.size * line.target_stride > kCacheLine || run % line.size) return 0;
  const Index neighbours = axes_[axes_.size() - 2].size;
  return lesser(lesser(neighbours - run / line.size % neighbours, (end - run) / line.size),
                kMostLines);
}

void StridedCopyKernel::run(const Operands& operands, const Window& window,
                            const ThreadInfo&) const {
  const std::byte* source = operands.input<std::byte>() + offset_ + window.columns.begin;
  std::byte* target = operands.output<std::byte>() + window.columns.begin;
  const Index bytes = window.columns.size();
  const bool is_element = bytes <= 16 && (bytes & (bytes - 1)) == 0;
  for (Index run = window.rows.begin; run < window.rows.end;) {
    Axis line = axes_.back();
    line.size = lesser(line.size - run % line.size, window.rows.end - run);
    const Offsets offsets = offsets_at(axes_, run);
    if (const Index lines = short_lines(run, window.rows.end); lines > line.size) {
      Axis across = axes_[axes_.size() - 2];
      across.size = lines;
      for (Index at = 0; at < line.size; ++at) {
        copy_runs(source + offsets.source + at * line.source_stride,
                  target + offsets.target + at * line.target_stride, across, bytes);
      }
      run += lines * line.size;
      continue;
    }
    if (line.source_stride == 0 && line.target_stride == bytes && is_element) {
      fill_elements(source + offsets.source, bytes, line.size, target + offsets.target);
    } else {
      copy_runs(source + offsets.source, target + offsets.target, line, bytes);
    }
    run += line.size;
  }
}

}  // namespace opdock
