#include "movement/transpose.hpp"

#include <algorithm>
#include <numeric>

#include "movement/strided_copy.hpp"

namespace opdock {
namespace {

/// The source and the target of a block stay in the first-level cache together.
constexpr Index kBlockRows = 128;
constexpr Index kBlockRowBytes = 256;

/// A larger tensor comes from far away: longer runs and prefetching pay.
constexpr Index kNearBytes = 2 * 1024 * 1024;

/// So large a result and its source would push each other out of the last cache anyway.
constexpr Index kStreamedBytes = 16 * 1024 * 1024;

/// Rows that lie a multiple of this apart crowd into a few sets of the cache, and evict each other
/// before their lines are used up. So they are copied to where they lie an odd number of lines
/// apart.
constexpr Index kCrowdedStride = 512;
constexpr Index kStagedStride = kBlockRowBytes + kCacheLine;

Regrouping make_regrouping(Index element_size, Index planes, bool to_planes) {
  Regrouping regrouping{element_size, planes, to_planes, {}};
  std::memset(regrouping.picks, kNoByte, sizeof regrouping.picks);
  for (Index at = 0; at < planes * kSquareBytes; ++at) {
    const Index element = at / element_size, plane = element % planes;
    const Index in_plane = element / planes * element_size + at % element_size;
    const Index vector = at / kSquareBytes, in_vector = at % kSquareBytes;
    if (to_planes) {
      regrouping.picks[plane][vector][in_plane] = in_vector;
    } else {
      regrouping.picks[vector][plane][in_vector] = in_plane;
    }
  }
  return regrouping;
}

/// The output as a strided view of the input.
StridedCopyKernel::Config as_view(const TransposeKernel::Config& config) {
  StridedCopyKernel::Config view{config.element_size, product(config.shape), 0, {}, {}};
  for (const Index axis : config.axes) {
    view.shape.push_back(config.shape[axis]);
    view.strides.push_back(product({config.shape.begin() + axis + 1, config.shape.end()}));
  }
  return view;
}

std::vector<Axis> output_axes(const TransposeKernel::Config& config) {
  const StridedCopyKernel::Config view = as_view(config);
  return merged_axes(view.shape, view.strides, config.element_size);
}

}  // namespace

void TransposeKernel::configure(Config config) {
  micro_ = &movement_microkernels();
  element_size_ = config.element_size;
  for (const Axis& axis : output_axes(config)) {
    if (axis.source_stride == element_size_) {
      width_ = axis;
    } else if (axis.target_stride == element_size_) {
      height_ = axis;
    } else {
      batch_.push_back(axis);
    }
  }
  output_ = {1, product(config.shape) * element_size_};
  inputs_ = {output_};
  workload_.window = {{0, count_positions(batch_) * height_.size}, {0, width_.size}};
  workload_.cycles = 2 * copy_cycles(output_.bytes());
  workload_.split_columns = width_.size > workload_.window.rows.size();
  plan_blocks();
}

void TransposeKernel::plan_blocks() {
  const bool to_planes = width_.size < height_.size;
  const Index planes = lesser(width_.size, height_.size), pixel_bytes = planes * element_size_;
  const bool is_dense = (to_planes ? height_.source_stride : width_.target_stride) == pixel_bytes;
  if (micro_->regroup && is_dense && planes <= Regrouping::kMostPlanes &&
      pixel_bytes < kSquareBytes) {
    regrouping_ = make_regrouping(element_size_, planes, to_planes);
  }
  const bool in_lines = micro_->transposes_byte_lines && element_size_ == 1 && planes >= kCacheLine;
  is_staged_ =
      height_.source_stride % kCrowdedStride == 0 && pixel_bytes >= kSquareBytes && !in_lines;
  prefetch_ = output_.bytes() > kNearBytes;
  const bool is_long = (prefetch_ && !is_staged_) || element_size_ == 1;
  block_rows_ = is_long ? 2 * kBlockRows : kBlockRows;
  if (is_staged_)
    workload_.workspace_bytes = lesser(block_rows_ + kCacheLine, height_.size) * kStagedStride;
}

TransposeBlock TransposeKernel::part_of(const TransposeBlock& matrix, Range rows,
                                        Range columns) const {
  return {matrix.source + rows.begin * matrix.source_stride + columns.begin * element_size_,
          matrix.source_stride,
          matrix.target + columns.begin * matrix.target_stride + rows.begin * element_size_,
          matrix.target_stride,
          rows.size(),
          columns.size(),
          prefetch_,
          output_.bytes() >= kStreamedBytes};
}

bool TransposeKernel::can_regroup(const TransposeBlock& block) const {
  if (!regrouping_) return false;
  const Index planes = regrouping_->to_planes ? block.columns : block.rows;
  const Index pixels = regrouping_->to_planes ? block.rows : block.columns;
  return planes == regrouping_->planes && pixels * element_size_ >= micro_->vector_bytes;
}

void TransposeKernel::run_in_blocks(const TransposeBlock& matrix, std::uint8_t* workspace) const {
  // Blocks start where the target's lines do, and no block is left with less than a line.
  const Index line = kCacheLine / element_size_, block_columns = kBlockRowBytes / element_size_;
  const Index skew = reinterpret_cast<std::uintptr_t>(matrix.target) % kCacheLine / element_size_;
  const bool is_realigned = skew > 0 && matrix.rows > 2 * block_rows_;
  for (Range rows; rows.end < matrix.rows;) {
    rows = {rows.end, rows.end + (rows.end == 0 && is_realigned ? 2 * line - skew : block_rows_)};
    if (rows.end + line > matrix.rows) rows.end = matrix.rows;
    for (Index first = 0; first < matrix.columns; first += block_columns) {
      const Index end = lesser(first + block_columns, matrix.columns);
      TransposeBlock block = part_of(matrix, rows, {clamped(end - line, 0, first), end});
      const Index row_bytes = block.columns * element_size_;
      if (is_staged_ && row_bytes >= micro_->vector_bytes) {
        micro_->copy_rows(
            {block.source, block.source_stride, workspace, kStagedStride, block.rows, 0, prefetch_},
            row_bytes);
        block.source = workspace;
        block.source_stride = kStagedStride;
      }
      micro_->transpose(block, element_size_);
    }
  }
}

void TransposeKernel::run(const Operands& operands, const Window& window,
                          const ThreadInfo& thread) const {
  for_each_image(window.rows, height_.size, [&](Index position, Range rows) {
    const Offsets offsets = offsets_at(batch_, position);
    TransposeBlock whole{};
    whole.source = operands.input<std::uint8_t>() + offsets.source;
    whole.source_stride = height_.source_stride;
    whole.target = operands.output<std::uint8_t>() + offsets.target;
    whole.target_stride = width_.target_stride;
    const TransposeBlock matrix = part_of(whole, rows, window.columns);
    if (can_regroup(matrix)) return micro_->regroup(matrix, *regrouping_);
    run_in_blocks(matrix, thread.workspace_as<std::uint8_t>());
  });
}

Status PermuteKernel::validate(const Config& config) {
  OPDOCK_CHECK(validate_element_size(config.element_size));
  OPDOCK_CHECK(validate_sizes(config.shape));
  std::vector<Index> identity(config.shape.size());
  std::iota(identity.begin(), identity.end(), 0);
  OPDOCK_REQUIRE(
      std::is_permutation(identity.begin(), identity.end(), config.axes.begin(), config.axes.end()),
      "the axes are not a permutation of the input's");
  return {};
}

void PermuteKernel::configure(Config config) {
  const std::vector<Axis> axes = output_axes(config);
  const bool moves_last_axis = !axes.empty() && axes.back().source_stride != config.element_size;
  if (moves_last_axis && config.element_size <= 8)
    return choose<TransposeKernel>(std::move(config));
  choose<StridedCopyKernel>(as_view(config));
}

}  // namespace opdock
