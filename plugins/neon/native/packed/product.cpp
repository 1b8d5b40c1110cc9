#include "packed/product.hpp"

#include <algorithm>

#include "float/subnormals.hpp"

namespace opdock {
namespace {

/// A block of rows stays in the second-level cache while the weights pass by.
constexpr Index kBlockBytes = 256 * 1024;

/// A multiple of the height of the float32 product's tiles. Fewer rows would spend much of their
/// time on expanding the weights.
constexpr Index kExpandedRowStep = 120;

/// What one core reads from memory in a cycle.
constexpr double kBytesPerCycle = 8;

Index groups_of(const PackedWeights& weights) {
  return weights.padded_depth() / weights.layout().group_values;
}

Index gemm_channels(const FloatMicrokernels& micro) { return micro.panel_vectors * micro.lanes; }

PanelSweep sweep_over(const PackedWeights& weights, Range panels, const ThreadInfo& thread) {
  const PackedPanel all = weights.panel(panels.begin, panels.size());
  const std::uint8_t* end = weights.panel(panels.end).data;
  return {all, end - all.data, thread.upcoming_weights ? thread.upcoming_weights : end};
}

}  // namespace

Status PackedProductKernel::validate(const Config& config) {
  OPDOCK_REQUIRE(config.weights != nullptr, "a product needs weights");
  const PackedWeights& weights = *config.weights;
  OPDOCK_REQUIRE(!config.rounds_input || weights.layout().bits < 16,
                 "only codes are multiplied as integers");
  OPDOCK_CHECK(validate_sizes({config.rows, greater(weights.channels(), weights.depth())}));
  return config.epilogue.validate({1, config.rows, 1, weights.channels()});
}

void PackedProductKernel::configure(Config config) {
  config_ = std::move(config);
  const PackedWeights& weights = *config_.weights;
  const ImageShape output{1, config_.rows, 1, weights.channels()};
  inputs_ = {ImageShape{1, config_.rows, 1, weights.depth()}.extent<float>()};
  output_ = output.extent<float>();
  config_.epilogue.configure(output, inputs_);

  if (config_.rounds_input) {
    configure_rounded();
  } else if (config_.rows == 1) {
    configure_one_row();
  } else {
    configure_expanded();
  }
  workload_.window = {{0, config_.rows}, {0, divide_up(weights.channels(), strip_channels_)}};
  workload_.cycles += static_cast<double>(weights.bytes()) / kBytesPerCycle;
  workload_.weight_bytes = weights.bytes();
  workload_.split_columns = weights.bytes() > inputs_[0].bytes() || method_ == Method::expanded;
}

void PackedProductKernel::configure_rounded() {
  const PackedWeights& weights = *config_.weights;
  const PackedMicrokernels& micro = weights.micro();
  method_ = Method::rounded;
  if (config_.rows > 1) strip_channels_ = micro.tile_panels * kPanelChannels;
  const Index row_bytes = weights.padded_depth() + bytes_of<GroupTerms>(groups_of(weights));
  block_rows_ = lesser(round_up(divide_up(kBlockBytes, row_bytes), micro.tile_rows), config_.rows);
  workload_.workspace_bytes = kCacheLine + block_rows_ * row_bytes;
  workload_.cycles =
      1.0 * config_.rows * weights.channels() * weights.depth() / micro.products_per_cycle;
  workload_.row_step = micro.tile_rows;
}

void PackedProductKernel::configure_one_row() {
  const PackedWeights& weights = *config_.weights;
  method_ = Method::one_row;
  workload_.workspace_bytes = bytes_of<float>(weights.padded_depth());
  workload_.cycles = 1.0 * weights.channels() * weights.depth() / weights.float_micro().lanes;
}

void PackedProductKernel::configure_expanded() {
  const PackedWeights& weights = *config_.weights;
  const FloatMicrokernels& micro = weights.float_micro();
  method_ = Method::expanded;
  strip_channels_ = greater(gemm_channels(micro), kPanelChannels);
  const Index fitting = divide_up(kBlockBytes, bytes_of<float>(weights.depth()));
  block_rows_ = lesser(round_up(fitting, kExpandedRowStep), config_.rows);
  depth_order_ = DepthOrder({0}, weights.depth(), micro);
  row_offsets_ = evenly_spaced(block_rows_, weights.depth());
  workload_.workspace_bytes = bytes_of<float>(weights.padded_depth() * gemm_channels(micro));
  workload_.cycles = 0.5 * (config_.rows + 4) * weights.channels() * weights.depth() / micro.lanes;
}

const void* PackedProductKernel::first_weights(const Window& window) const {
  return config_.weights->panel(window.columns.begin * strip_channels_ / kPanelChannels).data;
}

void PackedProductKernel::run(const Operands& operands, const Window& window,
                              const ThreadInfo& thread) const {
  [[maybe_unused]] const FlushedSubnormals flushed;
  switch (method_) {
    case Method::rounded:
      return run_rounded(operands, window, thread);
    case Method::one_row:
      return run_one_row(operands, window, thread);
    case Method::expanded:
      return run_expanded(operands, window, thread);
  }
}

void PackedProductKernel::run_rounded(const Operands& operands, const Window& window,
                                      const ThreadInfo& thread) const {
  const PackedWeights& weights = *config_.weights;
  const PackedMicrokernels& micro = weights.micro();
  const Index depth = weights.depth(), padded = weights.padded_depth(), groups = groups_of(weights);
  // The workspace starts with the rows that it holds, which the next window often needs again.
  Range& held = *thread.workspace_as<Range>();
  if (!thread.resumes) held = {};
  auto* values = reinterpret_cast<std::int8_t*>(thread.workspace + kCacheLine);
  auto* terms = reinterpret_cast<GroupTerms*>(values + block_rows_ * padded);

  for_each_piece(window.rows, block_rows_, [&](Range rows) {
    const auto for_each_tile = [&](auto visit) {
      for_each_piece({0, rows.size()}, micro.tile_rows, [&](Range own) {
        visit(RoundedTile{values + own.begin * padded, terms + own.begin * groups, own.size()},
              rows.begin + own.begin);
      });
    };
    if (held.begin != rows.begin || held.end != rows.end) {
      for_each_tile([&](const RoundedTile& tile, Index first) {
        micro.round_rows(operands.input<float>() + first * depth, depth, weights.layout(), tile);
      });
      held = rows;
    }
    const FloatOutput output = config_.epilogue.output_at(operands, weights.channels(), 0);
    if (config_.rows == 1) {
      const PanelSweep sweep = sweep_over(weights, window.columns, thread);
      return micro.multiply_rounded_row({values, terms, 1}, sweep, output);
    }
    for (Index strip = window.columns.begin; strip < window.columns.end; ++strip) {
      const PackedPanel own = weights.panel(strip * micro.tile_panels, micro.tile_panels);
      for_each_tile([&](const RoundedTile& tile, Index first) {
        micro.multiply_rounded(tile, first, own, output);
      });
    }
  });
}

void PackedProductKernel::run_one_row(const Operands& operands, const Window& window,
                                      const ThreadInfo& thread) const {
  const PackedWeights& weights = *config_.weights;
  float* padded = thread.workspace_as<float>();
  float* end = std::copy_n(operands.input<float>(), weights.depth(), padded);
  std::fill(end, padded + weights.padded_depth(), 0.0f);
  const FloatOutput output = config_.epilogue.output_at(operands, weights.channels(), 0);
  weights.micro().multiply_row(padded, sweep_over(weights, window.columns, thread), output);
}

void PackedProductKernel::run_expanded(const Operands& operands, const Window& window,
                                       const ThreadInfo& thread) const {
  const PackedWeights& weights = *config_.weights;
  const FloatMicrokernels& micro = weights.float_micro();
  float* expanded = thread.workspace_as<float>();
  const Index end = lesser(window.columns.end * strip_channels_, weights.channels());
  for_each_piece(window.rows, block_rows_, [&](Range rows) {
    const GemmInput input{operands.input<float>() + rows.begin * weights.depth(),
                          row_offsets_.data(), rows.size(), depth_order_.view()};
    const FloatOutput output = config_.epilogue.output_at(operands, weights.channels(), rows.begin);
    for (Index first = window.columns.begin * strip_channels_; first < end;) {
      const Index channels = lesser(end - first, gemm_channels(micro));
      const Index width = round_up(channels, micro.lanes);
      for (Index at = 0; at < width; at += kPanelChannels) {
        weights.micro().expand(weights.panel((first + at) / kPanelChannels), first % kPanelChannels,
                               lesser(width - at, kPanelChannels), expanded + at, width);
      }
      micro.gemm(input, {expanded, first, channels, false, expanded}, output);
      first += channels;
    }
  });
}

}  // namespace opdock
