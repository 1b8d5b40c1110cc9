#include "generic/sizes.hpp"

#include <cstdint>

namespace opdock {
namespace {

Status validate_integers(Index element_size, Index count) {
  OPDOCK_REQUIRE(element_size == 1 || element_size == 4 || element_size == 8,
                 "elements must have 1, 4 or 8 bytes");
  return validate_sizes({count});
}

template <class Value>
void write(const Operands& operands, Index element_size, Index count, Value value) {
  const auto write_as = [&](auto* output) {
    using Element = std::remove_pointer_t<decltype(output)>;
    for (Index index = 0; index < count; ++index)
      output[index] = static_cast<Element>(value(index));
  };
  if (element_size == 1) write_as(operands.output<std::uint8_t>());
  if (element_size == 4) write_as(operands.output<std::int32_t>());
  if (element_size == 8) write_as(operands.output<std::int64_t>());
}

}  // namespace

Status SizesKernel::validate(const Config& config) {
  return validate_integers(config.element_size, length(config.values));
}

void SizesKernel::configure(Config config) {
  config_ = std::move(config);
  output_ = {1, length(config_.values) * config_.element_size, config_.element_size};
  workload_.window = {{0, 1}};
}

void SizesKernel::run(const Operands& operands, const Window&, const ThreadInfo&) const {
  write(operands, config_.element_size, length(config_.values),
        [&](Index index) { return config_.values[index]; });
}

Status RangeKernel::validate(const Config& config) {
  return validate_integers(config.element_size, config.count);
}

void RangeKernel::configure(Config config) {
  config_ = config;
  output_ = {1, config_.count * config_.element_size, config_.element_size};
  workload_.window = {{0, 1}};
  workload_.cycles = static_cast<double>(config_.count);
}

void RangeKernel::run(const Operands& operands, const Window&, const ThreadInfo&) const {
  write(operands, config_.element_size, config_.count, [](Index index) { return index; });
}

}  // namespace opdock
