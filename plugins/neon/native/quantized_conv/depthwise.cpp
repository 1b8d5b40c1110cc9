#include "quantized_conv/depthwise.hpp"

#include <cstring>
#include <numeric>

namespace opdock {
namespace {

/// A staged block is read back from the first-level cache.
constexpr Index kStagedBytes = 20 * 1024;

/// Blocks are cut no narrower than this, to keep tiles full.
constexpr Index kFewestColumns = 12;

/// The part of `range` that lies in [0, size). If none does, it is empty and still in `range`.
Range inside(Range range, Index size) {
  const Index begin = clamped(0, range.begin, range.end);
  return {begin, clamped(size, begin, range.end)};
}

}  // namespace

Status QuantizedDepthwiseKernel::validate(const Config& config) {
  const auto& [weights, geometry, requantization] = config;
  OPDOCK_CHECK(PackedFilters::validate(weights.get(), geometry));
  return requantization.validate(geometry.output.channels);
}

void QuantizedDepthwiseKernel::configure(Config config) {
  config_ = std::move(config);
  const auto& [input, output, y, x] = config_.geometry;
  const QuantizedDepthwiseWeights& weights = *config_.weights;
  const QuantizedConvMicrokernels& micro = weights.micro();
  inputs_ = {input.extent<std::uint8_t>()};
  output_ = output.extent<std::uint8_t>();
  config_.requantization.configure(weights);
  choose_block();
  lay_out_block();

  const Encoding& encoding = config_.requantization.input;
  const Index staged_words = staged_row_bytes_ / micro.word_bytes();
  const Index slack = kMostVectorBytes * micro.word_bytes();
  zeros_.assign(greater(input.row_size(), staged_words), stored_zero(encoding));
  staged_zeros_.resize(staged_row_bytes_ + slack);
  const std::uint8_t* row = zeros_.data();
  micro.stage_words({{row, row, row, row}, 1, staged_words, 0, 0, staging_flip(encoding, micro)},
                    staged_zeros_.data());

  workload_.window = {{0, output.rows()}, {0, length(weights.chunks())}};
  workload_.cycles = (0.5 * length(taps_) + 2 * x.stride) * output.size() / micro.lanes;
  workload_.workspace_bytes = length(first_rows_) * staged_row_bytes_ + slack;
  workload_.weight_bytes = weights.bytes();
  workload_.row_wise = true;
}

Index QuantizedDepthwiseKernel::staged_rows(Index output_rows) const {
  return (output_rows - 1) * row_step_ + (config_.weights->column_words() - 1) * word_step_ + 1;
}

void QuantizedDepthwiseKernel::choose_block() {
  const auto& [input, output, y, x] = config_.geometry;
  const QuantizedDepthwiseWeights& weights = *config_.weights;
  const Index words = weights.column_words();
  staged_pixel_bytes_ = weights.chunk_channels() * weights.micro().word_bytes();

  // Output rows share their staged rows, unless that leaves more gaps than it saves.
  const Index word_rows = weights.micro().word_values * y.dilation;
  const Index spacing = words == 1 ? y.stride : std::gcd(y.stride, word_rows);
  const Index fewest_rows = lesser(words == 1 ? 1 : 4 * (words - 1), output.height);
  row_step_ = y.stride / spacing;
  word_step_ = word_rows / spacing;
  if (staged_rows(fewest_rows) > fewest_rows * words) {
    row_step_ = words;
    word_step_ = 1;
  }

  const Index room = kStagedBytes / staged_pixel_bytes_;
  const Index columns = (room / staged_rows(fewest_rows) - x.span()) / x.stride + 1;
  const Index parts = divide_up(output.width, greater(columns, greater(kFewestColumns, x.span())));
  block_columns_ = divide_up(output.width, parts);
  const Index staged_columns = x.reach({0, block_columns_}).size();
  staged_row_bytes_ = staged_columns * staged_pixel_bytes_;
  const Index rows = (room / staged_columns - staged_rows(1)) / row_step_ + 1;
  block_rows_ = clamped(rows, fewest_rows, output.height);
}

void QuantizedDepthwiseKernel::lay_out_block() {
  const auto& [input, output, y, x] = config_.geometry;
  const QuantizedDepthwiseWeights& weights = *config_.weights;
  first_rows_.resize(staged_rows(block_rows_));
  for (Index row = 0; row < block_rows_; ++row) {
    for (Index word = 0; word < weights.column_words(); ++word) {
      first_rows_[row * row_step_ + word * word_step_] =
          row * y.stride + word * weights.micro().word_values * y.dilation;
    }
    for (Index column = 0; column < block_columns_; ++column) {
      offsets_.push_back(row * row_step_ * staged_row_bytes_ +
                         column * x.stride * staged_pixel_bytes_);
    }
  }
  for (Index pass = 0; pass < weights.passes(); ++pass) {
    for (Index word = 0; word < weights.column_words(); ++word) {
      for (Index column = 0; column < x.size; ++column) {
        taps_.push_back(word * word_step_ * staged_row_bytes_ +
                        column * x.dilation * staged_pixel_bytes_);
      }
    }
  }
}

void QuantizedDepthwiseKernel::stage(const std::uint8_t* image, const Block& block, Range channels,
                                     std::uint8_t* target) const {
  const auto& [input, output, y, x] = config_.geometry;
  const QuantizedConvMicrokernels& micro = config_.weights->micro();
  const Range reach = x.reach(block.columns), columns = inside(reach, input.width);
  if (columns.empty()) return;
  const Index top = y.start(block.rows.begin);
  const Range rows = inside(y.reach(block.rows), input.height);
  image += columns.begin * input.channels + channels.begin;
  target += (columns.begin - reach.begin) * staged_pixel_bytes_;

  const bool is_one_run = channels.size() == input.channels;
  WordRows runs{{},
                is_one_run ? 1 : columns.size(),
                is_one_run ? columns.size() * input.channels : channels.size(),
                input.channels,
                staged_pixel_bytes_,
                staging_flip(config_.requantization.input, micro)};
  for (Index at = 0; at < staged_rows(block.rows.size()); ++at, target += staged_row_bytes_) {
    for (Index value = 0; value < micro.word_values; ++value) {
      const Index row = top + first_rows_[at] + value * y.dilation;
      const bool is_read = row >= rows.begin && row < rows.end;
      runs.rows[value] = is_read ? image + row * input.row_size() : zeros_.data();
    }
    micro.stage_words(runs, target);
  }
}

void QuantizedDepthwiseKernel::pad_columns(const Block& block, std::uint8_t* target) const {
  const Range reach = config_.geometry.x.reach(block.columns);
  const Range columns = inside(reach, config_.geometry.input.width);
  for (const Range padding : {Range{reach.begin, columns.begin}, Range{columns.end, reach.end}}) {
    if (padding.empty()) continue;
    std::uint8_t* row = target + (padding.begin - reach.begin) * staged_pixel_bytes_;
    for (Index at = 0; at < staged_rows(block.rows.size()); ++at, row += staged_row_bytes_) {
      std::memcpy(row, staged_zeros_.data(), padding.size() * staged_pixel_bytes_);
    }
  }
}

void QuantizedDepthwiseKernel::run_block(const Operands& operands, const Block& block, Range chunks,
                                         std::uint8_t* staged) const {
  const auto& [input, output, y, x] = config_.geometry;
  const QuantizedDepthwiseWeights& weights = *config_.weights;
  const auto* image =
      operands.input<std::uint8_t>() + block.image * input.height * input.row_size();
  // Whole rows follow each other in the output, and make one product.
  const Index rows_together = block_columns_ == output.width ? block.rows.size() : 1;
  ProductInput pixels{staged,       nullptr,       rows_together * block.columns.size(),
                      taps_.data(), length(taps_), nullptr};

  for (Index chunk = chunks.begin; chunk < chunks.end; ++chunk) {
    const Range panels = weights.chunks()[chunk];
    stage(image, block, weights.channels_of(panels), staged);
    if (chunk == chunks.begin) pad_columns(block, staged);
    for (Index row = 0; row < block.rows.size(); row += rows_together) {
      const Index output_row = block.image * output.height + block.rows.begin + row;
      const Index pixel = output_row * output.width + block.columns.begin;
      pixels.offsets = offsets_.data() + row * block_columns_;
      weights.micro().depthwise(pixels, weights.panels_in(panels, false),
                                config_.requantization.output_at(operands, output.channels, pixel));
    }
  }
}

void QuantizedDepthwiseKernel::run(const Operands& operands, const Window& window,
                                   const ThreadInfo& thread) const {
  const ImageShape& output = config_.geometry.output;
  for_each_image(window.rows, output.height, [&](Index image, Range all_rows) {
    for_each_piece(all_rows, block_rows_, [&](Range rows) {
      for_each_piece({0, output.width}, block_columns_, [&](Range columns) {
        run_block(operands, {image, rows, columns}, window.columns,
                  thread.workspace_as<std::uint8_t>());
      });
    });
  });
}

}  // namespace opdock
