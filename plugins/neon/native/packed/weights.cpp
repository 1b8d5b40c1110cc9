#include "packed/weights.hpp"

#include <algorithm>
#include <cstring>

namespace opdock {
namespace {

/// Longer groups would round more coarsely, and save next to nothing.
constexpr Index kLongestByteGroup = 128;

Status validate(const StoredMatrix& matrix) {
  OPDOCK_CHECK(validate_sizes({matrix.rows, matrix.depth}));
  OPDOCK_REQUIRE(matrix.bits == 4 || matrix.bits == 8 || matrix.bits == 16,
                 "a weight has 4, 8 or 16 bits");
  OPDOCK_REQUIRE(matrix.row_bytes * 8 >= matrix.depth * matrix.bits, "the rows are too short");
  if (matrix.bits == 16) return {};
  OPDOCK_CHECK(validate_sizes({matrix.block_size}));
  OPDOCK_REQUIRE(matrix.block_size >= matrix.depth || matrix.block_size % kStepValues == 0,
                 "the blocks are not whole steps");
  OPDOCK_REQUIRE(matrix.scale_count == matrix.rows * divide_up(matrix.depth, matrix.block_size),
                 "the scales do not fit the blocks");
  OPDOCK_REQUIRE(matrix.zero_point_count == 1 || matrix.zero_point_count == matrix.scale_count,
                 "the zero points do not fit the blocks");
  return {};
}

PanelLayout layout_of(const StoredMatrix& matrix) {
  const Index longest = matrix.bits == 4 ? kLongestNibbleGroup : kLongestByteGroup;
  if (matrix.bits == 16 || matrix.block_size >= matrix.depth) {
    const Index groups = matrix.bits == 16 ? 1 : divide_up(matrix.depth, longest);
    const Index group = round_up(divide_up(matrix.depth, groups), kStepValues);
    return {matrix.bits, 1, groups * group, group, nullptr};
  }
  Index group = longest;
  while (matrix.block_size % group != 0) group -= kStepValues;
  const Index blocks = divide_up(matrix.depth, matrix.block_size);
  return {matrix.bits, blocks, matrix.block_size, group, nullptr};
}

/// What a code gains when its top bit is flipped to give it the sign that the panels have.
float code_shift(const StoredMatrix& matrix) {
  if (matrix.bits == 4) return matrix.is_signed ? 8 : 0;
  return matrix.is_signed ? 0 : -128;
}

}  // namespace

PackedWeights::PackedWeights(const StoredMatrix& matrix)
    : channels_(matrix.rows), depth_(matrix.depth) {
  validate(matrix).throw_if_error();
  layout_ = layout_of(matrix);
  Index header_lines = 0;
  if (matrix.bits < 16) {
    const float *first = matrix.zero_points, *end = first + matrix.zero_point_count;
    if (std::all_of(first, end, [&](float zero_point) { return zero_point == *first; })) {
      std::fill_n(shared_zero_points_, kPanelChannels, *first + code_shift(matrix));
      layout_.shared_zero_points = shared_zero_points_;
    }
    header_lines = layout_.shared_zero_points ? 1 : 2;
  }
  panel_bytes_ = layout_.blocks * header_lines * kCacheLine +
                 padded_depth() * kPanelChannels * matrix.bits / 8;
  packed_.resize(panels() * panel_bytes_);

  for (Index channel = 0; channel < channels_; ++channel) {
    std::uint8_t* panel = packed_.data() + channel / kPanelChannels * panel_bytes_;
    const Index lane = channel % kPanelChannels;
    if (matrix.bits < 16) {
      pack_codes(matrix, channel, panel + 4 * lane);
      continue;
    }
    const std::uint8_t* row = matrix.data + channel * matrix.row_bytes;
    for (Index at = 0; at < depth_; ++at) {
      std::memcpy(panel + 2 * (at * kPanelChannels + lane), row + 2 * at, 2);
    }
  }
}

/// Writes one channel's word in each line of its panel. Any code will do as padding.
void PackedWeights::pack_codes(const StoredMatrix& matrix, Index channel,
                               std::uint8_t* target) const {
  const auto put = [&](auto word) {
    std::memcpy(target, &word, sizeof word);
    target += kCacheLine;
  };
  const float shift = code_shift(matrix);
  const std::uint32_t flip = shift == 0 ? 0 : matrix.bits == 4 ? 0x88888888U : 0x80808080U;
  const std::uint8_t* row = matrix.data + channel * matrix.row_bytes;
  const Index row_bytes = matrix.row_bytes, block_bytes = layout_.block_values * matrix.bits / 8;
  for (Index block = 0; block < layout_.blocks; ++block) {
    const Index index = channel * layout_.blocks + block;
    put(matrix.scales[index]);
    if (!layout_.shared_zero_points) put(matrix.zero_points[index] + shift);
    for (Index at = block * block_bytes; at < (block + 1) * block_bytes; at += 4) {
      std::uint32_t word = 0;
      if (at + 4 <= row_bytes) {
        std::memcpy(&word, row + at, 4);
      } else {
        for (Index byte = at; byte < row_bytes; ++byte) word |= row[byte] << 8 * (byte - at);
      }
      put(word ^ flip);
    }
  }
}

}  // namespace opdock
