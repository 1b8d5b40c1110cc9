#include "movement/remap.hpp"

#include <algorithm>
#include <numeric>

namespace opdock {
namespace {

/// Shuffles beat a copy of each piece if the pieces are this short, while their tables stay near.
constexpr Index kShuffledPieceBytes = 128;
constexpr Index kShuffledRowBytes = 16 * 1024;

ImageShape output_shape(const RemapKernel::Config& config) {
  const Index channels = config.before + config.input.channels + config.after;
  return {1, length(config.rows), length(config.columns), channels};
}

}  // namespace

void RemapKernel::configure(Config config) {
  config_ = std::move(config);
  const Index element_size = length(config_.fill);
  inputs_ = {config_.input.extent(element_size)};
  output_ = output_shape(config_).extent(element_size);
  find_segments();
  plan_shuffle();
  filled_row_.resize(bytes_filled_at_once());
  const auto* fill = reinterpret_cast<const std::byte*>(config_.fill.data());
  fill_elements(fill, element_size, length(filled_row_) / element_size, filled_row_.data());

  workload_.window = {{0, output_.rows}};
  workload_.cycles = copy_cycles(output_.bytes());
  workload_.row_wise = true;
}

/// A signal's one row is the whole tensor, which is too much to hold for each shape.
Index RemapKernel::bytes_filled_at_once() const {
  const bool fills_a_row = std::count(config_.rows.begin(), config_.rows.end(), kFilled) > 0;
  if (fills_a_row || config_.before + config_.after > 0 || !offsets_.empty()) {
    return output_.row_bytes;
  }
  Index most_pixels = 1;
  for (const auto [column, pixels] : segments_) {
    if (column == kFilled) most_pixels = greater(most_pixels, pixels);
  }
  return most_pixels * config_.input.channels * length(config_.fill);
}

void RemapKernel::find_segments() {
  for (const Index column : config_.columns) {
    Segment* last = segments_.empty() ? nullptr : &segments_.back();
    if (last && column == (last->column == kFilled ? kFilled : last->column + last->pixels)) {
      ++last->pixels;
    } else {
      segments_.push_back({column, 1});
    }
  }
  const bool pads_channels = config_.before + config_.after > 0;
  if (pads_channels || 4 * segments_.size() > config_.columns.size()) segments_.clear();
}

std::vector<Index> RemapKernel::byte_sources() const {
  const Index element_size = length(config_.fill);
  const Index pixel_bytes = config_.input.channels * element_size;
  const Index step = output_.row_bytes / length(config_.columns);
  std::vector<Index> sources(output_.row_bytes, kFilled);
  Index first = config_.before * element_size;
  for (const Index column : config_.columns) {
    if (column != kFilled) {
      std::iota(sources.data() + first, sources.data() + first + pixel_bytes, column * pixel_bytes);
    }
    first += step;
  }
  return sources;
}

bool RemapKernel::add_to_shuffle(const Index* sources) {
  Index offset = inputs_[0].row_bytes - kSquareBytes;
  for (Index at = 0; at < kSquareBytes; ++at) {
    if (sources[at] != kFilled) offset = lesser(offset, sources[at]);
  }
  offsets_.push_back(offset);
  for (Index at = 0; at < kSquareBytes; ++at) {
    picks_.push_back(sources[at] == kFilled ? kNoByte : sources[at] - offset);
  }
  return *std::max_element(sources, sources + kSquareBytes) < offset + kSquareBytes;
}

void RemapKernel::plan_shuffle() {
  const Index row_bytes = output_.row_bytes, vector = micro_->vector_bytes;
  const Index pieces = segments_.empty() ? length(config_.columns) : length(segments_);
  const bool copies_whole_pixels = segments_.empty() && config_.before + config_.after == 0;
  const Index longest_piece = copies_whole_pixels ? kSquareBytes : kShuffledPieceBytes;
  const bool pays = row_bytes <= lesser(pieces * longest_piece, kShuffledRowBytes);
  if (!micro_->shuffle_row || !pays || row_bytes < vector || inputs_[0].row_bytes < kSquareBytes)
    return;
  const std::vector<Index> sources = byte_sources();
  for (Index at = 0; at < round_up(row_bytes, vector); at += kSquareBytes) {
    if (!add_to_shuffle(&sources[lesser(at - at % vector, row_bytes - vector) + at % vector]))
      return offsets_.clear();
  }
}

Range RemapKernel::input_rows(Index, Range output_rows) const {
  Range rows;
  for (Index row = output_rows.begin; row < output_rows.end; ++row) {
    const Index source = config_.rows[row];
    if (source != kFilled) rows = rows.hull({source, source + 1});
  }
  return rows;
}

void RemapKernel::run(const Operands& operands, const Window& window, const ThreadInfo&) const {
  const Index row_bytes = output_.row_bytes;
  for (Index row = window.rows.begin; row < window.rows.end; ++row) {
    std::byte* target = operands.output<std::byte>() + row * row_bytes;
    const Index source = config_.rows[row];
    if (source == kFilled) {
      std::memcpy(target, filled_row_.data(), row_bytes);
    } else if (row > window.rows.begin && source == config_.rows[row - 1]) {
      std::memcpy(target, target - row_bytes, row_bytes);
    } else if (!offsets_.empty()) {
      const auto* fill = reinterpret_cast<const std::uint8_t*>(filled_row_.data());
      micro_->shuffle_row({offsets_.data(), picks_.data(), fill, row_bytes},
                          operands.input<std::uint8_t>() + source * inputs_[0].row_bytes,
                          reinterpret_cast<std::uint8_t*>(target));
    } else {
      build_row(operands.input<std::byte>() + source * inputs_[0].row_bytes, target);
    }
  }
}

void RemapKernel::copy_run(const std::byte* source, std::byte* target, Index bytes) const {
  if (bytes < micro_->vector_bytes) {
    return with_copier(bytes, [&](auto copy) { copy(target, source); });
  }
  micro_->copy_run(reinterpret_cast<const std::uint8_t*>(source),
                   reinterpret_cast<std::uint8_t*>(target), bytes);
}

void RemapKernel::build_row(const std::byte* source, std::byte* target) const {
  const Index element_size = length(config_.fill);
  const Index pixel_bytes = config_.input.channels * element_size;
  const auto pixel_at = [source, pixel_bytes, filled = filled_row_.data()](Index column) {
    return column == kFilled ? filled : source + column * pixel_bytes;
  };
  for (const auto [column, pixels] : segments_) {
    copy_run(pixel_at(column), target, pixels * pixel_bytes);
    target += pixels * pixel_bytes;
  }
  if (!segments_.empty()) return;

  const Index step = output_.row_bytes / length(config_.columns);
  if (step > pixel_bytes) std::memcpy(target, filled_row_.data(), output_.row_bytes);
  with_copier(pixel_bytes, [&](auto copy) {
    std::byte* pixel = target + config_.before * element_size;
    for (const Index column : config_.columns) {
      copy(pixel, pixel_at(column));
      pixel += step;
    }
  });
}

}  // namespace opdock
