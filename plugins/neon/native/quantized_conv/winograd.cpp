#include "quantized_conv/winograd.hpp"

#include <algorithm>
#include <array>

#include "core/panels.hpp"

namespace opdock {
namespace {

constexpr Index kPoints = kWinogradSpan * kWinogradSpan;

/// With fewer channels, the transforms cost more than the products save.
constexpr Index kFewestChannels = 16;
/// The points of a filter take eight times its bytes, so large layers go without.
constexpr Index kMostFilters = 128 * 128;

/// A point of the weights is at most 12 * 12 times one of them.
constexpr int kWidestWeight = INT16_MAX / (12 * 12);
constexpr std::int64_t kLargestSum = (1 << 25) - 1;

/// The points and sums of a batch of tiles take about this much, if the weights stay in the cache.
constexpr Index kBatchBytes = 48 * 1024;
constexpr Index kResidentPointBytes = 128 * 1024;
constexpr Index kFewestBatchTiles = 12;
constexpr Index kMostBatchTiles = 30;

std::array<int, kWinogradSpan> at_nodes(int g0, int g1, int g2) {
  return {
      6 * g0, -4 * (g0 + g1 + g2), -4 * (g0 - g1 + g2), g0 + 2 * g1 + 4 * g2, g0 - 2 * g1 + 4 * g2,
      6 * g2};
}

/// From [row][column][channel] to [point][channel], with points `stride` apart.
void transform_filter(const std::int16_t* filter, Index channels, Index stride,
                      std::int16_t* points) {
  for (Index channel = 0; channel < channels; ++channel) {
    const auto row = [&](Index y) {
      const std::int16_t* taps = filter + 3 * y * channels + channel;
      return at_nodes(taps[0], taps[channels], taps[2 * channels]);
    };
    const auto top = row(0), middle = row(1), bottom = row(2);
    Index at = channel;
    for (Index x = 0; x < kWinogradSpan; ++x) {
      for (const int point : at_nodes(top[x], middle[x], bottom[x])) {
        points[std::exchange(at, at + stride)] = static_cast<std::int16_t>(point);
      }
    }
  }
}

/// Where a tile starts along an axis of so many outputs.
Index start_of(Index tile, Index size) {
  return lesser(tile * kWinogradTile, size - kWinogradTile);
}

/// The vectors of 16-bit products that one tap takes for one pixel.
double products_of(const PackedFilters& filters, const QuantizedConvMicrokernels& micro) {
  const ImageShape& shape = filters.shape();
  return 1.0 * shape.channels * divide_up(shape.batch, micro.lanes) / micro.word_values;
}

}  // namespace

bool QuantizedWinogradWeights::are_exact(const PackedFilters& filters) {
  const ImageShape& shape = filters.shape();
  const std::vector<std::int64_t>& sums = filters.largest_sums();
  return shape.height == 3 && shape.width == 3 && filters.widest_weight() <= kWidestWeight &&
         *std::max_element(sums.begin(), sums.end()) <= kLargestSum;
}

bool QuantizedWinogradWeights::suit(const QuantizedConvWeights& direct) {
  const ImageShape& shape = direct.shape();
  // Groups and dilation both cut the window's rows into runs.
  return direct.micro().product_time > 0.5 && direct.runs() == 1 &&
         lesser(shape.batch, shape.channels) >= kFewestChannels &&
         shape.batch * shape.channels <= kMostFilters && are_exact(direct);
}

QuantizedWinogradWeights::QuantizedWinogradWeights(const ByteFilters& filters)
    : PackedFilters(filters, 1) {
  if (!are_exact(*this)) throw std::invalid_argument("these filters do not suit Winograd's method");
  micro_ = &widening_microkernels();
  for (const Range cut : cut_into_panels(shape_.batch, *micro_)) {
    panels_.push_back({nullptr, 0, 0, cut.begin, cut.size()});
  }
  pack(filters, kPoints * depth(), micro_->lane_values,
       [&](const std::int16_t* filter, std::int16_t* row) {
         transform_filter(filter, shape_.channels, depth(), row);
       });

  // Each point's part of those panels is a panel of its own.
  for (const ProductPanel& whole : std::exchange(panels_, {})) {
    const Index bytes = whole.bytes / kPoints;
    for (Index point = 0; point < kPoints; ++point) {
      panels_.push_back({whole.weights + point * bytes, bytes,
                         bytes_of<std::int16_t>(point * point_values()),
                         point * point_sums() + whole.first_channel, whole.channels});
    }
  }
}

Status QuantizedWinogradKernel::validate(const Config& config) {
  const auto& [weights, geometry, requantization] = config;
  OPDOCK_CHECK(PackedFilters::validate(weights.get(), geometry));
  for (const Slide& slide : {geometry.y, geometry.x}) {
    OPDOCK_REQUIRE(slide.stride == 1 && slide.dilation == 1, "the window has a stride or dilation");
  }
  OPDOCK_REQUIRE(lesser(geometry.output.height, geometry.output.width) >= kWinogradTile,
                 "the output is smaller than a tile");
  return requantization.validate(geometry.output.channels);
}

void QuantizedWinogradKernel::configure(Config config) {
  config_ = std::move(config);
  const ImageShape &input = config_.geometry.input, &output = config_.geometry.output;
  const QuantizedWinogradWeights& weights = *config_.weights;
  const QuantizedConvMicrokernels& micro = weights.micro();
  inputs_ = {input.extent<std::uint8_t>()};
  output_ = output.extent<std::uint8_t>();
  config_.requantization.configure(weights);

  tiles_down_ = divide_up(output.height, kWinogradTile);
  tiles_across_ = divide_up(output.width, kWinogradTile);
  const Index tile_points = bytes_of<std::int16_t>(kPoints * weights.point_values());
  const Index tile_sums = bytes_of<std::int32_t>(kPoints * weights.point_sums());
  const bool resident = weights.bytes() <= kResidentPointBytes;
  const Index best = resident ? kBatchBytes / (tile_points + tile_sums) : kMostBatchTiles;
  batch_tiles_ =
      lesser(clamped(best, kFewestBatchTiles, kMostBatchTiles), tiles_down_ * tiles_across_);
  band_tile_rows_ = lesser(divide_up(2 * batch_tiles_, tiles_across_), tiles_down_);
  band_ = PaddedBand(config_.geometry);
  points_bytes_ = round_up(batch_tiles_ * tile_points + kMostVectorBytes, kCacheLine);
  sums_bytes_ = batch_tiles_ * tile_sums;
  const Index band_values = band_.size(band_tile_rows_ * kWinogradTile) + kMostVectorBytes;
  workload_.workspace_bytes = points_bytes_ + sums_bytes_ + bytes_of<std::int16_t>(band_values);

  for (Index tile = 0; tile < batch_tiles_; ++tile) tile_offsets_.push_back(tile * tile_points);
  for (Index at = 0; at < weights.depth(); at += micro.depth_step) {
    steps_.push_back(bytes_of<std::int16_t>(at));
  }
  steps_.resize(steps_.size() + ProductInput::kStepsAhead);
  zero_starts_.resize(kPoints * weights.point_sums());

  // Two products a cycle. Weights from outside a core's own cache cost as much as several tiles.
  const Index tiles = output.batch * tiles_down_ * tiles_across_;
  const Index batches = divide_up(tiles, batch_tiles_), fetches = resident ? 1 : 4 * batches;
  const double calls = 30.0 * length(weights.panels()) * batches;
  const double transforms =
      (50.0 * weights.point_values() + 120.0 * weights.point_sums()) / micro.lanes;
  workload_.cycles =
      kPoints * products_of(weights, micro) * (tiles + fetches) / 2 + transforms * tiles + calls;
  workload_.window = {{0, output.batch * tiles_down_}};
  workload_.weight_bytes = weights.bytes();
}

void QuantizedWinogradKernel::run(const Operands& operands, const Window& window,
                                  const ThreadInfo& thread) const {
  for_each_image(window.rows, tiles_down_, [&](Index image, Range all_rows) {
    for_each_piece(all_rows, band_tile_rows_, [&](Range tile_rows) {
      run_band(operands, image, tile_rows, thread.workspace_as<std::uint8_t>());
    });
  });
}

void QuantizedWinogradKernel::stage(const std::uint8_t* image, Range output_rows,
                                    std::uint8_t* band) const {
  const QuantizedConvMicrokernels& micro = config_.weights->micro();
  const Encoding& encoding = config_.requantization.input;
  auto* values = reinterpret_cast<std::int16_t*>(band);
  const auto zero = static_cast<std::int16_t>(encoding.zero_point);
  band_.walk(
      output_rows, [&](Index count) { values = std::fill_n(values, count, zero); },
      [&](Index first, Index count) {
        micro.stage(image + first, count, encoding.flip, reinterpret_cast<std::uint8_t*>(values));
        values += count;
      });
}

void QuantizedWinogradKernel::run_band(const Operands& operands, Index image, Range tile_rows,
                                       std::uint8_t* workspace) const {
  const ImageShape &input = config_.geometry.input, &output = config_.geometry.output;
  const QuantizedWinogradWeights& weights = *config_.weights;
  const QuantizedConvMicrokernels& micro = weights.micro();
  std::uint8_t *points = workspace, *sums = points + points_bytes_, *band = sums + sums_bytes_;
  const Range rows{start_of(tile_rows.begin, output.height),
                   start_of(tile_rows.end - 1, output.height) + kWinogradTile};
  stage(operands.input<std::uint8_t>() + image * input.height * input.row_size(), rows, band);

  WinogradValues values{nullptr, bytes_of<std::int16_t>(band_.row_size()),
                        bytes_of<std::int16_t>(input.channels),
                        bytes_of<std::int16_t>(weights.point_values())};
  WinogradProducts products{nullptr, bytes_of<std::int32_t>(weights.point_sums()), output.channels,
                            0, output.row_size()};
  ProductOutput raw{};
  raw.type = ProductOutput::Type::sums;
  raw.data = sums;
  raw.pixel_stride = kPoints * products.point_bytes;
  raw.starts = zero_starts_.data();

  // Calls `visit(place in the batch, row of tiles, first row, first column)`.
  const auto for_each_tile = [&](Range tiles, auto visit) {
    for (Index at = 0; at < tiles.size(); ++at) {
      const Index down = (tiles.begin + at) / tiles_across_,
                  across = (tiles.begin + at) % tiles_across_;
      visit(at, down, start_of(down, output.height), start_of(across, output.width));
    }
  };
  const Range all_tiles{tile_rows.begin * tiles_across_, tile_rows.end * tiles_across_};
  for_each_piece(all_tiles, batch_tiles_, [&](Range tiles) {
    for_each_tile(tiles, [&](Index at, Index, Index top, Index left) {
      values.data = band + (top - rows.begin) * values.row_bytes + left * values.pixel_bytes;
      micro.winograd_input(values, points + tile_offsets_[at]);
    });
    const Index step_count = length(steps_) - ProductInput::kStepsAhead;
    micro.dense({points, tile_offsets_.data(), tiles.size(), steps_.data(), step_count, nullptr},
                weights.panels_in({0, length(weights.panels())}, true), raw);
    for_each_tile(tiles, [&](Index at, Index down, Index top, Index left) {
      products.data = sums + at * raw.pixel_stride;
      products.first_row = down * kWinogradTile - top;
      const Index pixel = (image * output.height + top) * output.width + left;
      micro.winograd_output(products,
                            config_.requantization.output_at(operands, output.channels, pixel));
    });
  });
}

void CheaperQuantizedConvKernel::configure(Config config) {
  auto& [weights, direct, geometry, requantization] = config;
  if (QuantizedWinogradKernel::Config own{weights, geometry, requantization};
      QuantizedWinogradKernel::validate(own).ok()) {
    const auto winograd = std::make_shared<QuantizedWinogradKernel>();
    winograd->configure(std::move(own));
    const double products =
        9 * products_of(*direct, weights->micro()) * (geometry.output.pixels() + 4);
    if (winograd->workload().cycles < products * direct->micro().product_time / 2)
      return choose(winograd);
  }
  choose<QuantizedConvKernel>({direct, geometry, std::move(requantization)});
}

}  // namespace opdock
