#include "float/winograd.hpp"

#include <algorithm>
#include <array>

#include "float/subnormals.hpp"

namespace opdock {
namespace {

constexpr Index kPoints = kWinogradSpan * kWinogradSpan;

/// The points and sums of a batch of tiles take about this much, if the weights stay in the cache.
constexpr Index kBatchBytes = 64 * 1024;
constexpr Index kResidentWeightBytes = 192 * 1024;

/// Three taps as a polynomial, at each node, over the product of that node's distances.
std::array<double, kWinogradSpan> at_nodes(double g0, double g1, double g2) {
  constexpr double a = kWinogradNode, b = 1 / a;
  const auto at = [&](double node, double other) {
    return (g0 + (g1 + g2 * node) * node) / (2 * node * node * (node * node - other * other));
  };
  return {g0, at(a, b), at(-a, b), at(b, a), at(-b, a), g2};
}

Status validate_filters(const ImageShape& shape) {
  OPDOCK_CHECK(shape.validate());
  OPDOCK_REQUIRE(shape.height == 3 && shape.width == 3, "the filters must be 3x3");
  OPDOCK_REQUIRE(lesser(shape.batch, shape.channels) >= WinogradWeights::kFewestChannels,
                 "too few channels");
  return {};
}

ConvWeights pack_points(const Filters& filters) {
  validate_filters(filters.shape).throw_if_error();
  const Index outputs = filters.shape.batch, depth = filters.shape.channels;
  std::vector<float> points(kPoints * outputs * depth);
  for (Index pair = 0; pair < outputs * depth; ++pair) {
    const float* taps = filters.data + pair / depth * 9 * depth + pair % depth;
    const auto row = [&](Index y) {
      return at_nodes(taps[3 * y * depth], taps[(3 * y + 1) * depth], taps[(3 * y + 2) * depth]);
    };
    const auto top = row(0), middle = row(1), bottom = row(2);
    float* target = points.data() + pair;
    for (Index x = 0; x < kWinogradSpan; ++x) {
      for (const double point : at_nodes(top[x], middle[x], bottom[x])) {
        *target = static_cast<float>(point);
        target += outputs * depth;
      }
    }
  }
  return {{points.data(), {kPoints * outputs, 1, 1, depth}}, kPoints};
}

}  // namespace

WinogradWeights::WinogradWeights(const Filters& filters) : points_(pack_points(filters)) {}

Status WinogradKernel::validate(const Config& config) {
  const auto& [weights, direct_weights, geometry, epilogue] = config;
  OPDOCK_REQUIRE(weights != nullptr, "a convolution needs weights");
  OPDOCK_CHECK(ConvKernel::validate({direct_weights, geometry, epilogue}));
  for (const Slide& slide : {geometry.y, geometry.x}) {
    OPDOCK_REQUIRE(slide.size == 3 && slide.stride == 1 && slide.dilation == 1,
                   "the window must be 3x3, with no stride or dilation");
  }
  const ConvWeights& points = weights->points();
  OPDOCK_REQUIRE(points.shape().batch == kPoints * geometry.output.channels &&
                     points.shape().channels == geometry.input.channels &&
                     direct_weights->groups() == 1 && &points.micro() == &direct_weights->micro(),
                 "the two sets of weights do not match");
  return {};
}

void WinogradKernel::configure(Config config) {
  direct_.configure({config.direct_weights, config.geometry, config.epilogue});
  config_ = std::move(config);
  const ImageShape &input = config_.geometry.input, &output = config_.geometry.output;
  const ConvWeights& points = config_.weights->points();
  inputs_ = {direct_.inputs()[0]};
  output_ = direct_.output();
  config_.epilogue.configure(output, inputs_);
  input_micro_ = &float_microkernels(input.channels);
  output_micro_ = &float_microkernels(lesser(output.channels, points.micro().lanes));
  zero_bias_.resize(kPoints * output.channels + kMostFloatLanes);

  tiles_down_ = divide_up(output.height, kWinogradTile);
  tiles_across_ = divide_up(output.width, kWinogradTile);
  const Index tile_bytes = bytes_of<float>(kPoints * (input.channels + output.channels));
  const bool resident = points.bytes() <= kResidentWeightBytes;
  batch_tiles_ = resident ? clamped(kBatchBytes / tile_bytes, 12, 24) : 24;
  batch_tiles_ = lesser(batch_tiles_, tiles_down_ * tiles_across_);
  depth_ = DepthOrder({0}, input.channels, points.micro());
  tile_offsets_ = evenly_spaced(batch_tiles_, kPoints * input.channels);
  workload_.workspace_bytes =
      greater(batch_tiles_ * tile_bytes + bytes_of<float>(kPoints * input.channels),
              direct_.workload().workspace_bytes);

  const Index tiles = output.batch * tiles_down_ * tiles_across_;
  const double vectors = 1.0 * points.bytes() / bytes_of<float>(points.micro().lanes);
  const double transforms =
      4.0 * kPoints * (input.channels + output.channels) / input_micro_->lanes;
  // Fetching weights from outside a core's own cache costs about as much as several tiles.
  const Index fetches = resident ? 1 : 4 * divide_up(tiles, batch_tiles_);
  workload_.cycles = vectors * (tiles + fetches) / 2 + transforms * tiles;
  workload_.window = {{0, output.batch * tiles_down_}, direct_.workload().window.columns};
  workload_.split_columns = tiles <= batch_tiles_ && !resident;
}

void WinogradKernel::run(const Operands& operands, const Window& window,
                         const ThreadInfo& thread) const {
  [[maybe_unused]] const FlushedSubnormals flushed;
  const ImageShape &input = config_.geometry.input, &output = config_.geometry.output;
  float* points = thread.workspace_as<float>();
  float* sums = points + (batch_tiles_ + 1) * kPoints * input.channels;
  for_each_image(window.rows, tiles_down_, [&](Index image, Range rows) {
    bool is_finite = true;
    const Range all_tiles{rows.begin * tiles_across_, rows.end * tiles_across_};
    for_each_piece(all_tiles, batch_tiles_, [&](Range tiles) {
      const Batch batch{image, tiles, points, sums};
      transform_input(operands, batch);
      multiply(batch, window.columns);
      is_finite &= transform_output(operands, batch, window.columns);
    });
    if (is_finite) return;
    const Index top = image * output.height;
    const Range pixel_rows{top + rows.begin * kWinogradTile,
                           top + lesser(rows.end * kWinogradTile, output.height)};
    direct_.run(operands, {pixel_rows, window.columns}, thread);
  });
}

void WinogradKernel::transform_input(const Operands& operands, const Batch& batch) const {
  const ImageShape& input = config_.geometry.input;
  const Slide &y = config_.geometry.y, &x = config_.geometry.x;
  const Index channels = input.channels, tile_size = kPoints * channels;
  const float* image = operands.input<float>() + batch.image * input.height * input.row_size();
  float* spare_tile = batch.sums - tile_size;
  float* target = batch.points;
  for (Index tile = batch.tiles.begin; tile < batch.tiles.end; ++tile, target += tile_size) {
    const Index top = y.start(tile / tiles_across_ * kWinogradTile);
    const Index left = x.start(tile % tiles_across_ * kWinogradTile);
    const Range rows{greater(top, 0), lesser(top + kWinogradSpan, input.height)};
    const Range columns{greater(left, 0), lesser(left + kWinogradSpan, input.width)};
    const auto pixel = [&](Index row) {
      return image + row * input.row_size() + columns.begin * channels;
    };
    if (rows.size() == kWinogradSpan && columns.size() == kWinogradSpan) {
      input_micro_->winograd_input(pixel(top), input.row_size(), channels, target);
      continue;
    }
    std::fill_n(spare_tile, tile_size, 0.0f);
    for (Index row = rows.begin; row < rows.end && !columns.empty(); ++row) {
      const Index place = (row - top) * kWinogradSpan + columns.begin - left;
      std::copy_n(pixel(row), columns.size() * channels, spare_tile + place * channels);
    }
    input_micro_->winograd_input(spare_tile, kWinogradSpan * channels, channels, target);
  }
}

void WinogradKernel::multiply(const Batch& batch, Range panels) const {
  const ConvWeights& weights = config_.weights->points();
  const Index depth = weights.shape().channels;
  GemmInput input{nullptr, tile_offsets_.data(), batch.tiles.size(), depth_.view()};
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

bool WinogradKernel::transform_output(const Operands& operands, const Batch& batch,
                                      Range panels) const {
  const ImageShape& output = config_.geometry.output;
  const auto& cuts = config_.direct_weights->panels();
  WinogradSums sums{batch.sums,
                    output.channels,
                    cuts[panels.begin].channels.begin,
                    cuts[panels.end - 1].channels.end,
                    output.width,
                    0,
                    0};
  bool is_finite = true;
  for (Index tile = batch.tiles.begin; tile < batch.tiles.end; ++tile) {
    const Index top = tile / tiles_across_ * kWinogradTile,
                left = tile % tiles_across_ * kWinogradTile;
    sums.height = lesser(output.height - top, kWinogradTile);
    sums.width = lesser(output.width - left, kWinogradTile);
    const Index pixel = (batch.image * output.height + top) * output.width + left;
    is_finite &= output_micro_->winograd_output(
        sums, config_.epilogue.output_at(operands, output.channels, pixel));
    sums.data += kPoints * output.channels;
  }
  return is_finite;
}

void CheaperConvKernel::configure(Config config) {
  const auto winograd = std::make_shared<WinogradKernel>();
  winograd->configure(std::move(config));
  const Kernel& direct = winograd->direct();
  const bool pays = winograd->workload().cycles < direct.workload().cycles;
  choose({winograd, pays ? winograd.get() : &direct});
}

}  // namespace opdock
