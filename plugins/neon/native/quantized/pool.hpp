#pragma once

#include "core/pooling.hpp"
#include "quantized/microkernels.hpp"

namespace opdock {

/// The mean or the maximum of each window of an 8-bit image. A maximum stays in the input's steps.
class QuantizedPoolKernel final : public PoolingKernel {
 public:
  /// The sum of more bytes might not fit 32 bits.
  static constexpr Index kMostTaps = Index{1} << 23;

  struct Config {
    Geometry geometry;
    bool average;
    Encoding input;
    Encoding output;
  };

  static Status validate(const Config& config) {
    OPDOCK_CHECK(validate_windows(config.geometry));
    OPDOCK_REQUIRE(config.geometry.taps() <= kMostTaps, "the window is too large");
    return {};
  }

  void configure(const Config& config) {
    config_ = config;
    const Geometry& geometry = config.geometry;
    configure_windows(geometry, config.average, 1);
    workload_.cycles =
        (config.average ? 1.0 : 0.4) * geometry.taps() * geometry.output.size() / micro_->lanes;
  }

  const char* name() const override { return "quantized_pool"; }

  void run(const Operands& operands, const Window& window, const ThreadInfo&) const override {
    for_each_row<std::uint8_t>(operands, window, [&](const auto& row, std::uint8_t* output) {
      const auto pool = config_.average ? micro_->average_pool : micro_->max_pool;
      pool(row, config_.input, config_.output, output);
    });
  }

 private:
  const QuantizedMicrokernels* micro_ = &quantized_microkernels();
  Config config_;
};

}  // namespace opdock
