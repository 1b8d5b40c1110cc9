#include "float/winograd.hpp"

#include <algorithm>
#include <numeric>

#include "float/subnormals.hpp"

namespace opdock {
namespace {

constexpr Index kPoints = kWinogradSpan * kWinogradSpan;

/// With fewer input or output channels, the transforms cost more than they save.
constexpr Index kFewestChannels = 8;

/// In pairs of an input and an output channel: the most whose points are stored by choice, and the
/// most for which stored ones pay at all.
constexpr Index kMostPairsByChoice = 128 * 128;
constexpr Index kMostStoredPairs = 256 * 256;
/// The input channels in a block of filters.
constexpr Index kBlockDepth = 128;

/// The points and sums of a batch of tiles take about this much, if the weights stay in the cache.
constexpr Index kBatchBytes = 64 * 1024;
constexpr Index kResidentFilterBytes = 192 * 1024;
constexpr Index kUsualBatchTiles = 24;
/// A larger batch makes its filters' points less often. Wider vectors come with larger caches.
constexpr Index kBatchPointBytesPerLane = 256 * 1024;

/// A window usually holds a quarter of its tile's energy. At this share, its result is rounded 16
/// times as coarsely as usual.
constexpr float kLeastShare = 1.0f / 1024;

Status validate_filters(const ImageShape& shape) {
  OPDOCK_CHECK(shape.validate());
  OPDOCK_REQUIRE(shape.height == 3 && shape.width == 3, "the filters must be 3x3");
  OPDOCK_REQUIRE(lesser(shape.batch, shape.channels) >= kFewestChannels, "too few channels");
  return {};
}

/// Whether each tap is a run of its own in a packed panel, with any instruction set's strides.
bool has_whole_strides(Index depth) { return depth % 4 == 0; }

std::optional<ConvWeights> stored_points(const Filters& filters) {
  validate_filters(filters.shape).throw_if_error();
  const Index outputs = filters.shape.batch, depth = filters.shape.channels;
  if (outputs * depth > kMostPairsByChoice && has_whole_strides(depth)) return {};
  std::vector<float> points(kPoints * outputs * depth);
  const FloatMicrokernels& micro = float_microkernels(depth);
  for (Index output = 0; output < outputs; ++output) {
    micro.winograd_filters(filters.data + output * 9 * depth, depth, depth,
                           points.data() + output * depth, outputs * depth);
  }
  return ConvWeights({points.data(), {kPoints * outputs, 1, 1, depth}}, kPoints);
}

/// The elements of a panel's weights for `depth` input channels of one tap.
Index run_size(const PanelCut& cut, Index depth, Index lanes) {
  return cut.width(lanes) * (cut.paired ? depth / 2 : depth);
}

/// From one point of a block to the next. The odd cache line keeps them out of each other's sets.
Index block_stride(const GemmTiling& micro) {
  return kBlockDepth * micro.widest_panel_vectors * micro.lanes + kCacheLine / sizeof(float);
}

/// Each input channel's share of the squares of a filter, averaged over the filters.
std::vector<float> channel_gains(const Filters& filters) {
  const Index outputs = filters.shape.batch, depth = filters.shape.channels;
  std::vector<float> gains(depth);
  for (Index output = 0; output < outputs; ++output) {
    std::vector<double> squares(depth);
    for (Index tap = 0; tap < 9; ++tap) {
      const float* weights = filters.data + (output * 9 + tap) * depth;
      for (Index at = 0; at < depth; ++at) squares[at] += double{weights[at]} * weights[at];
    }
    const double total = std::accumulate(squares.begin(), squares.end(), 0.0) * outputs;
    for (Index at = 0; at < depth && total > 0; ++at) gains[at] += squares[at] / total;
  }
  return gains;
}

}  // namespace

bool WinogradWeights::suit(Index outputs, Index depth) {
  return lesser(outputs, depth) >= kFewestChannels &&
         (has_whole_strides(depth) || depth <= kMostStoredPairs / outputs);
}

WinogradWeights::WinogradWeights(const Filters& filters)
    : points_(stored_points(filters)), gains_(channel_gains(filters)) {}

Status WinogradKernel::validate(const Config& config) {
  const auto& [weights, direct_weights, geometry, epilogue] = config;
  OPDOCK_REQUIRE(weights != nullptr, "a convolution needs weights");
  OPDOCK_CHECK(ConvKernel::validate({direct_weights, geometry, epilogue}));
  for (const Slide& slide : {geometry.y, geometry.x}) {
    OPDOCK_REQUIRE(slide.size == 3 && slide.stride == 1 && slide.dilation == 1,
                   "the window must be 3x3, with no stride or dilation");
  }
  const auto& points = weights->points();
  OPDOCK_REQUIRE(length(weights->gains()) == geometry.input.channels &&
                     geometry.output.channels >= kFewestChannels &&
                     direct_weights->runs_in_row() == 1 &&
                     (!points || (points->shape().batch == kPoints * geometry.output.channels &&
                                  &points->micro() == &direct_weights->micro())),
                 "the two sets of weights do not match");
  return {};
}

void WinogradKernel::configure(Config config) {
  config_ = std::move(config);
  const ImageShape &input = config_.geometry.input, &output = config_.geometry.output;
  const ConvWeights& direct = *config_.direct_weights;
  const auto& points = config_.weights->points();
  const GemmTiling& tiling = direct.micro();
  inputs_ = {input.extent<float>()};
  output_ = output.extent<float>();
  config_.epilogue.configure(output, inputs_);
  input_micro_ = &float_microkernels(input.channels);
  output_micro_ = &float_microkernels(lesser(output.channels, tiling.lanes));
  zero_bias_.resize(kPoints * output.channels + kMostFloatLanes);

  tiles_down_ = divide_up(output.height, kWinogradTile);
  tiles_across_ = divide_up(output.width, kWinogradTile);
  const Index tiles = output.batch * tiles_down_ * tiles_across_;
  sum_channels_ = points ? output.channels : (tiling.widest_panel_vectors + 1) * tiling.lanes;
  const Index point_bytes = bytes_of<float>(kPoints * input.channels);
  const Index tile_bytes = point_bytes + bytes_of<float>(kPoints * sum_channels_);
  const bool resident = points && points->bytes() <= kResidentFilterBytes;
  batch_tiles_ =
      resident ? clamped(kBatchBytes / tile_bytes, 12, kUsualBatchTiles) : kUsualBatchTiles;
  if (!points) {
    const Index fitting = kBatchPointBytesPerLane * tiling.lanes / point_bytes;
    batch_tiles_ = clamped(fitting, kUsualBatchTiles, kMostBatchTiles);
  }
  batch_tiles_ = lesser(batch_tiles_, tiles);
  depth_ = DepthOrder({0}, input.channels, tiling);
  tile_offsets_ = evenly_spaced(batch_tiles_, kPoints * input.channels);
  direct_depth_ =
      DepthOrder(evenly_spaced(3, kWinogradSpan * input.channels), direct.run_length(), tiling);
  pixel_offsets_ = evenly_spaced(kWinogradTile, input.channels);
  const Index block_bytes = points ? 0 : bytes_of<float>(kPoints * block_stride(tiling));
  workload_.workspace_bytes = block_bytes + point_bytes + batch_tiles_ * tile_bytes;

  const double vectors = kPoints / 9.0 * direct.bytes() / bytes_of<float>(tiling.lanes);
  const double transforms =
      4.0 * kPoints * (input.channels + output.channels) / input_micro_->lanes;
  // Fetching points from outside a core's own cache costs about as much as several tiles, and
  // making them as several more.
  const Index fetches = resident ? 1 : (points ? 4 : 10) * divide_up(tiles, batch_tiles_);
  workload_.cycles = vectors * (tiles + fetches) / 2 + transforms * tiles;
  workload_.window = {{0, output.batch * tiles_down_}, {0, length(direct.panels())}};
  workload_.split_columns = tiles <= batch_tiles_ && !resident;
}

void WinogradKernel::run(const Operands& operands, const Window& window,
                         const ThreadInfo& thread) const {
  [[maybe_unused]] const FlushedSubnormals flushed;
  const Index tile_size = kPoints * config_.geometry.input.channels;
  const float* gains = config_.weights->gains().data();
  Batch batch;
  const ConvWeights& direct = *config_.direct_weights;
  const bool is_stored = config_.weights->points().has_value();
  batch.filters = thread.workspace_as<float>();
  batch.spare = batch.filters + (is_stored ? 0 : kPoints * block_stride(direct.micro()));
  batch.points = batch.spare + tile_size;
  batch.sums = batch.points + batch_tiles_ * tile_size;
  const Range all_tiles{window.rows.begin * tiles_across_, window.rows.end * tiles_across_};
  for_each_piece(all_tiles, batch_tiles_, [&](Range tiles) {
    batch.count = 0;
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
      const Place place = place_of(tile);
      const WinogradPixels pixels = pixels_at(operands, place, batch.spare);
      if (input_micro_->winograd_is_even(pixels, gains, kLeastShare)) {
        input_micro_->winograd_input(pixels, batch.points + batch.count * tile_size);
        batch.places[batch.count++] = place;
      } else {
        convolve_directly(operands, place, window.columns, batch.spare);
      }
    }
    if (batch.count == 0) return;
    if (is_stored) {
      multiply_stored(batch, window.columns);
      return transform_output(operands, batch, window.columns, 0);
    }
    for (Index panel = window.columns.begin; panel < window.columns.end; ++panel) {
      transform_and_multiply(batch, panel);
      transform_output(operands, batch, {panel, panel + 1}, direct.panels()[panel].channels.begin);
    }
  });
}

WinogradKernel::Place WinogradKernel::place_of(Index tile) const {
  const Index row = tile / tiles_across_;
  return {row / tiles_down_, row % tiles_down_ * kWinogradTile,
          tile % tiles_across_ * kWinogradTile};
}

WinogradPixels WinogradKernel::pixels_at(const Operands& operands, Place place, float* spare,
                                         bool always_copy) const {
  const auto& [input, output, y, x] = config_.geometry;
  const Index channels = input.channels, top = y.start(place.top), left = x.start(place.left);
  const Index height = lesser(output.height - place.top, kWinogradTile);
  const Index width = lesser(output.width - place.left, kWinogradTile);
  const Range rows{greater(top, 0), lesser(top + kWinogradSpan, input.height)};
  const Range columns{greater(left, 0), lesser(left + kWinogradSpan, input.width)};
  const float* image = operands.input<float>() + place.image * input.height * input.row_size();
  if (!always_copy && rows.size() == kWinogradSpan && columns.size() == kWinogradSpan) {
    return {image + top * input.row_size() + left * channels, input.row_size(), channels, height,
            width};
  }
  std::fill_n(spare, kPoints * channels, 0.0f);
  for (Index row = rows.begin; row < rows.end && !columns.empty(); ++row) {
    std::copy_n(image + row * input.row_size() + columns.begin * channels,
                columns.size() * channels,
                spare + ((row - top) * kWinogradSpan + columns.begin - left) * channels);
  }
  return {spare, kWinogradSpan * channels, channels, height, width};
}

FloatOutput WinogradKernel::output_at(const Operands& operands, Place place, Index row) const {
  const ImageShape& output = config_.geometry.output;
  const Index pixel = (place.image * output.height + place.top + row) * output.width + place.left;
  return config_.epilogue.output_at(operands, output.channels, pixel);
}

void WinogradKernel::multiply_stored(const Batch& batch, Range panels) const {
  const ConvWeights& weights = *config_.weights->points();
  const Index depth = weights.shape().channels;
  GemmInput input{nullptr, tile_offsets_.data(), batch.count, depth_.view()};
  FloatOutput output{};
  output.data = batch.sums;
  output.pixel_stride = weights.shape().batch;
  output.bias = zero_bias_.data();
  const Index panels_a_point = workload_.window.columns.end;
  for (Index point = 0; point < kPoints; ++point) {
    input.data = batch.points + point * depth;
    for (Index panel = panels.begin; panel < panels.end; ++panel) {
      const Index index = point * panels_a_point + panel;
      const Index next = index + 1 + (panel + 1 == panels.end ? panels_a_point - panels.size() : 0);
      weights.micro().gemm(input, weights.gemm_panel(index, next), output);
    }
  }
}

void WinogradKernel::transform_and_multiply(const Batch& batch, Index panel) const {
  const ConvWeights& direct = *config_.direct_weights;
  const Index depth = direct.shape().channels, stride = block_stride(direct.micro());
  const Index lanes = direct.micro().lanes;
  const auto taps_from = [&](Index index, Index tap, Index channel) {
    return direct.gemm_panel(index, index).weights +
           run_size(direct.panels()[index], tap * depth + channel, lanes);
  };
  const PanelCut& cut = direct.panels()[panel];
  FloatOutput output{};
  output.pixel_stride = output.residual_stride = kPoints * sum_channels_;
  output.residual_channels = cut.channels.size();
  output.bias = zero_bias_.data();
  const Index blocks = divide_up(depth, kBlockDepth);
  for (Index number = 0; number < blocks; ++number) {
    const Range block = Range{0, depth}.piece(number, blocks, direct.micro().stride_depth);
    output_micro_->winograd_filters(taps_from(panel, 0, block.begin), run_size(cut, depth, lanes),
                                    run_size(cut, block.size(), lanes), batch.filters, stride);
    const Index* offsets = depth_.view().offsets;
    const Index* end = offsets + block.size() / direct.micro().stride_depth;
    const Index next_panel = (panel + block.end / depth) % length(direct.panels());
    for (Index point = 0; point < kPoints; ++point) {
      output.data = batch.sums + point * sum_channels_;
      output.residual = block.begin > 0 ? output.data : nullptr;
      // Every fourth product fetches another tap of the next block.
      const float* upcoming = taps_from(next_panel, point / 4, block.end % depth);
      direct.micro().gemm(
          {batch.points + point * depth + block.begin,
           tile_offsets_.data(),
           batch.count,
           {offsets, end, end}},
          {batch.filters + point * stride, 0, cut.channels.size(), cut.paired, upcoming}, output);
    }
  }
}

void WinogradKernel::transform_output(const Operands& operands, const Batch& batch, Range panels,
                                      Index first_channel) const {
  const ImageShape& output = config_.geometry.output;
  const auto& cuts = config_.direct_weights->panels();
  for (Index tile = 0; tile < batch.count; ++tile) {
    const Place place = batch.places[tile];
    const WinogradSums sums{batch.sums + tile * kPoints * sum_channels_ - first_channel,
                            sum_channels_,
                            cuts[panels.begin].channels.begin,
                            cuts[panels.end - 1].channels.end,
                            output.width,
                            lesser(output.height - place.top, kWinogradTile),
                            lesser(output.width - place.left, kWinogradTile)};
    const bool is_finite = output_micro_->winograd_output(sums, output_at(operands, place));
    if (!is_finite) convolve_directly(operands, place, panels, batch.spare);
  }
}

void WinogradKernel::convolve_directly(const Operands& operands, Place place, Range panels,
                                       float* spare) const {
  const ConvWeights& weights = *config_.direct_weights;
  const WinogradPixels pixels = pixels_at(operands, place, spare, true);
  for (Index panel = panels.begin; panel < panels.end; ++panel) {
    for (Index row = 0; row < pixels.height; ++row) {
      const GemmInput input{spare + row * pixels.row_stride, pixel_offsets_.data(), pixels.width,
                            direct_depth_.view()};
      weights.micro().gemm(input, weights.gemm_panel(panel, panel),
                           output_at(operands, place, row));
    }
  }
}

void CheaperConvKernel::configure(const Config& config) {
  const auto winograd = std::make_shared<WinogradKernel>();
  winograd->configure(config);
  choose<ConvKernel>({config.direct_weights, config.geometry, config.epilogue});
  if (winograd->workload().cycles < workload_.cycles) choose(winograd);
}

}  // namespace opdock
