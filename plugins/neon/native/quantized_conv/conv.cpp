#include "quantized_conv/conv.hpp"

#include <cstring>

namespace opdock {

Status QuantizedConvKernel::validate(const Config& config) {
  const auto& [weights, geometry, requantization] = config;
  OPDOCK_CHECK(ImplicitGemm::validate(weights.get(), geometry));
  return requantization.validate(geometry.output.channels);
}

void QuantizedConvKernel::configure(Config config) {
  config_ = std::move(config);
  auto& [weights, geometry, requantization] = config_;
  const QuantizedConvMicrokernels& micro = weights->micro();
  inputs_ = {geometry.input.extent<std::uint8_t>()};
  output_ = geometry.output.extent<std::uint8_t>();
  requantization.configure(*weights);
  gemm_ = ImplicitGemm(*weights, geometry, 1);
  workload_ = gemm_.workload();

  flip_ = staging_flip(requantization.input, micro);
  const std::vector zeros(gemm_.most_padding(), stored_zero(requantization.input));
  staged_zeros_.resize((length(zeros) + kMostVectorBytes) * micro.value_bytes);
  micro.stage(zeros.data(), length(zeros), flip_, staged_zeros_.data());
}

void QuantizedConvKernel::run(const Operands& operands, const Window& window,
                              const ThreadInfo& thread) const {
  const QuantizedConvMicrokernels& micro = config_.weights->micro();
  const auto* input = operands.input<std::uint8_t>();
  const ProductOutput output =
      config_.requantization.output_at(operands, config_.geometry.output.channels, 0);
  if (flip_ == 0 && gemm_.can_run_in_place()) return gemm_.run_in_place(window, input, output);

  const auto stage = [&](Index first, Index count, std::uint8_t* target) {
    micro.stage(input + first, count, flip_, target);
  };
  const auto pad = [&](Index count, std::uint8_t* target) {
    std::memcpy(target, staged_zeros_.data(), count * micro.value_bytes);
  };
  gemm_.run(window, thread.workspace_as<std::uint8_t>(), output, stage, pad);
}

QuantizedConvKernel::Config PairedConvKernel::plan(Config config) {
  auto& [weights, paired_weights, geometry, requantization] = config;
  if (!geometry.validate().ok() || geometry.output.width % 2 != 0) {
    return {weights, geometry, requantization};
  }
  geometry.output.width /= 2;
  geometry.output.channels *= 2;
  geometry.x.size += geometry.x.stride;
  geometry.x.stride *= 2;
  const auto twice = [](auto& values) {
    const auto once = values;
    values.insert(values.end(), once.begin(), once.end());
  };
  twice(requantization.bias);
  twice(requantization.multipliers);
  return {paired_weights, geometry, requantization};
}

}  // namespace opdock
