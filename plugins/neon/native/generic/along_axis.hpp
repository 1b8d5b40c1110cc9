#pragma once

#include "core/shape.hpp"
#include "generic/loops.hpp"

namespace opdock {

/// A loop along the middle axis of [outer, length, inner]. Window: `outer` by `inner`.
class AlongAxisKernel final : public Kernel {
 public:
  struct Config {
    AxisLoop loop;
    Index outer;
    Index length;
    Index inner;
    /// See AxisLoop::Walk.
    bool reverse;
    bool exclusive;
  };

  static Status validate(const Config& config) {
    OPDOCK_CHECK(validate_counts({config.outer, config.length, config.inner}));
    return validate_sizes({config.outer, output_length(config), config.inner});
  }

  void configure(const Config& config) {
    config_ = config;
    const auto& [loop, outer, length, inner, reverse, exclusive] = config;
    inputs_ = {{outer, length * inner * loop.input_size, loop.input_size}};
    output_ = {outer, output_length(config) * inner * loop.output_size, loop.output_size};
    workload_.window = {{0, outer}, {0, inner}};
    workload_.cycles = static_cast<double>(outer * length * inner);
  }

  const char* name() const override { return "along_axis"; }

  void run(const Operands& operands, const Window& window, const ThreadInfo&) const override {
    const auto& [loop, outer, length, inner, reverse, exclusive] = config_;
    for (Index row = window.rows.begin; row < window.rows.end; ++row) {
      loop.run(operands.input<std::byte>() + row * inputs_[0].row_bytes,
               {length, inner, window.columns, reverse, exclusive},
               operands.output<std::byte>() + row * output_.row_bytes);
    }
  }

 private:
  static Index output_length(const Config& config) {
    return config.loop.keeps_length ? config.length : 1;
  }

  Config config_;
};

}  // namespace opdock
