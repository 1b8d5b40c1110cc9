#include "packed/weights.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>

namespace opdock {
namespace {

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
  const Index longest = matrix.bits == 8 ? kLongestByteGroup : kLongestNibbleGroup;
  if (matrix.bits == 16 || matrix.block_size >= matrix.depth) {
    const Index groups = divide_up(matrix.depth, longest);
    const Index group = round_up(divide_up(matrix.depth, groups), kStepValues);
    return {matrix.bits, 1, groups * group, group};
  }
  Index group = longest;
  while (matrix.block_size % group != 0) group -= kStepValues;
  const Index blocks = divide_up(matrix.depth, matrix.block_size);
  return {matrix.bits, blocks, matrix.block_size, group};
}

/// What a code gains when its top bit is flipped to give it the sign that the panels have.
float code_shift(const StoredMatrix& matrix) {
  if (matrix.bits == 4) return matrix.is_signed ? 8 : 0;
  return matrix.is_signed ? 0 : -128;
}

/// The bits of the float16 that has just this value, if there is a finite one.
std::optional<std::uint16_t> exact_half(float value) {
  std::uint32_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  const std::uint32_t sign = bits >> 16 & 0x8000, size = bits & 0x7fffffff;
  if (std::fabs(value) < 0x1p-14f) {
    const float units = std::fabs(value) * 0x1p24f;
    const auto whole = static_cast<std::uint32_t>(units);
    return static_cast<float>(whole) == units ? std::optional(sign | whole) : std::nullopt;
  }
  const bool fits = std::fabs(value) < 0x1p16f && (size & 0x1fff) == 0;
  return fits ? std::optional(sign | (size - 0x38000000) >> 13) : std::nullopt;
}

/// Writes each value as a bfloat16, and says whether that was exact. The compiler vectorizes it.
bool narrow_to_bfloat(const float* values, Index count, std::uint16_t* target) {
  std::uint32_t lost = 0;
  for (Index at = 0; at < count; ++at) {
    std::uint32_t bits;
    std::memcpy(&bits, values + at, sizeof bits);
    lost |= bits & 0xffff;
    target[at] = static_cast<std::uint16_t>(bits >> 16);
  }
  return lost == 0;
}

bool narrow_to_half(const float* values, Index count, std::uint16_t* target) {
  for (Index at = 0; at < count; ++at) {
    const std::optional<std::uint16_t> half = exact_half(values[at]);
    if (!half) return false;
    target[at] = *half;
  }
  return true;
}

/// Chooses how the scales and the zero points are stored.
void choose_terms(const StoredMatrix& matrix, PanelLayout& layout) {
  const auto all = [](const float* values, Index count, auto holds) {
    return std::all_of(values, values + count, holds);
  };
  const float shift = code_shift(matrix), first = *matrix.zero_points;
  layout.shares_zero_point =
      std::fabs(first) <= UINT8_MAX && first == std::floor(first) &&
      all(matrix.zero_points, matrix.zero_point_count, [&](float x) { return x == first; });
  if (layout.shares_zero_point) layout.zero_point = static_cast<std::int32_t>(first + shift);
  if (all(matrix.scales, matrix.scale_count, exact_half) &&
      all(matrix.zero_points, matrix.zero_point_count,
          [&](float x) { return exact_half(x + shift); })) {
    layout.term_bytes = 2;
  }
}

}  // namespace

PackedWeights::PackedWeights(const StoredMatrix& matrix)
    : channels_(matrix.rows), depth_(matrix.depth) {
  validate(matrix).throw_if_error();
  layout_ = layout_of(matrix);
  layout_.is_bfloat = matrix.is_bfloat;
  if (matrix.bits < 16) choose_terms(matrix, layout_);
  const Index terms = matrix.bits == 16 ? 0 : layout_.shares_zero_point ? 1 : 2;
  layout_.panel_bytes = kPanelChannels * (layout_.blocks * terms * layout_.term_bytes +
                                          padded_depth() * matrix.bits / 8);
  packed_.resize(panels() * layout_.panel_bytes);

  for (Index channel = 0; channel < channels_; ++channel) {
    std::uint8_t* panel = packed_.data() + channel / kPanelChannels * layout_.panel_bytes;
    const Index lane = channel % kPanelChannels;
    if (matrix.bits < 16) {
      pack_codes(matrix, channel, panel);
      continue;
    }
    const std::uint8_t* row = matrix.data + channel * matrix.row_bytes;
    const Index depth = depth_, paired = matrix.is_bfloat ? depth & ~1 : 0;
    for (Index at = 0; at < paired; at += 2) {
      std::memcpy(panel + 2 * at * kPanelChannels + 4 * lane, row + 2 * at, 4);
    }
    const Index lane_bytes = matrix.is_bfloat ? 4 : 2;
    for (Index at = paired; at < depth; ++at) {
      std::memcpy(panel + 2 * at * kPanelChannels + lane_bytes * lane, row + 2 * at, 2);
    }
  }
}

/// Writes one channel's entry in each line of its panel. Any code will do as padding.
void PackedWeights::pack_codes(const StoredMatrix& matrix, Index channel,
                               std::uint8_t* panel) const {
  const auto put = [&, lane = channel % kPanelChannels](auto entry) {
    std::memcpy(panel + lane * sizeof entry, &entry, sizeof entry);
    panel += kPanelChannels * sizeof entry;
  };
  const auto put_term = [&](float term) {
    return layout_.term_bytes == 2 ? put(*exact_half(term)) : put(term);
  };
  const float shift = code_shift(matrix);
  const std::uint32_t flip = shift == 0 ? 0 : matrix.bits == 4 ? 0x88888888U : 0x80808080U;
  const std::uint8_t* row = matrix.data + channel * matrix.row_bytes;
  const Index row_bytes = matrix.row_bytes, block_bytes = layout_.block_values * matrix.bits / 8;
  for (Index block = 0; block < layout_.blocks; ++block) {
    const Index index = channel * layout_.blocks + block;
    put_term(matrix.scales[index]);
    if (!layout_.shares_zero_point) {
      put_term(matrix.zero_points[index % matrix.zero_point_count] + shift);
    }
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

std::shared_ptr<PackedWeights> narrowed_weights(const float* matrix, Index rows, Index depth) {
  validate_sizes({rows, depth}).throw_if_error();
  // Uninitialized, so that a matrix which fails in its first row touches little memory.
  const std::unique_ptr<std::uint16_t[]> halves(new std::uint16_t[rows * depth]);
  const auto narrow_all = [&](auto narrow) {
    for (Index start = 0; start < rows * depth; start += depth) {
      if (!narrow(matrix + start, depth, halves.get() + start)) return false;
    }
    return true;
  };
  const bool is_bfloat = narrow_all(narrow_to_bfloat);
  if (!is_bfloat && !narrow_all(narrow_to_half)) return nullptr;
  StoredMatrix stored{};
  stored.data = reinterpret_cast<const std::uint8_t*>(halves.get());
  stored.rows = rows;
  stored.row_bytes = bytes_of<std::uint16_t>(depth);
  stored.depth = depth;
  stored.bits = 16;
  stored.is_bfloat = is_bfloat;
  return std::make_shared<PackedWeights>(stored);
}

}  // namespace opdock
