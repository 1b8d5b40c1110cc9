#include "packed/gather.hpp"

#include "movement/indices.hpp"

namespace opdock {

Status PackedGatherKernel::validate(const Config& config) {
  const Index bits = config.bits;
  OPDOCK_REQUIRE(bits == 2 || bits == 4 || bits == 8 || bits == 16,
                 "a weight has 2, 4, 8 or 16 bits");
  OPDOCK_CHECK(validate_index_size(config.index_size));
  if (bits < 16) OPDOCK_CHECK(validate_sizes({config.block_size}));
  OPDOCK_CHECK(validate_sizes({config.count, config.depth}));
  OPDOCK_CHECK(validate_sizes({config.rows, config.row_bytes}));
  OPDOCK_REQUIRE(config.row_bytes * 8 >= config.depth * bits, "the rows are too short");
  return {};
}

void PackedGatherKernel::configure(Config config) {
  config_ = config;
  micro_ = &generic_microkernels();
  inputs_ = {{config.rows, config.row_bytes}, {config.count, config.index_size, config.index_size}};
  if (config.bits < 16) {
    const ImageShape blocks{1, config.rows, 1, divide_up(config.depth, config.block_size)};
    inputs_.push_back(blocks.extent<float>());
    inputs_.push_back((config.shares_zero_point ? ImageShape{} : blocks).extent<float>());
  }
  output_ = ImageShape{1, config.count, 1, config.depth}.extent<float>();
  workload_.window = {{0, config.count}};
  workload_.cycles = 3.0 * config.count * config.depth;
}

void PackedGatherKernel::run(const Operands& operands, const Window& window,
                             const ThreadInfo& thread) const {
  with_indices(operands.inputs[1], config_.index_size, [&](const auto* indices) {
    for (Index item = window.rows.begin; item < window.rows.end; ++item) {
      const Index row = position_along(config_.rows, indices[item]);
      if (row == kOutOfRange) return thread.fault->store("an index of a Gather is out of range");
      dequantize(operands, row, operands.output<float>() + item * config_.depth);
    }
  });
}

void PackedGatherKernel::dequantize(const Operands& operands, Index row, float* output) const {
  const Index depth = config_.depth, bits = config_.bits, block_size = config_.block_size;
  const std::uint8_t* bytes = operands.input<std::uint8_t>() + row * config_.row_bytes;
  if (bits == 16) {
    const void* const sources[] = {bytes};
    micro_->widen_halves(sources, depth, output);
    return;
  }
  const Index blocks = divide_up(depth, block_size);
  const int mask = (1 << bits) - 1, sign = config_.is_signed ? 1 << (bits - 1) : 0;
  for (Index block = 0; block < blocks; ++block) {
    const Index index = row * blocks + block, end = lesser((block + 1) * block_size, depth);
    const float scale = operands.input<float>(2)[index];
    const float zero_point = operands.input<float>(3)[config_.shares_zero_point ? 0 : index];
    for (Index at = block * block_size; at < end; ++at) {
      const int field = bytes[at * bits >> 3] >> (at * bits & 7) & mask;
      output[at] = (static_cast<float>((field ^ sign) - sign) - zero_point) * scale;
    }
  }
}

}  // namespace opdock
