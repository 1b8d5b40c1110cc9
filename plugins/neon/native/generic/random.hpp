#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "core/shape.hpp"

namespace opdock {

/// How far a seeded series of draws has come. It outlives the kernels of any one shape.
struct RandomSeries {
  explicit RandomSeries(std::uint64_t seed);

  std::atomic<std::uint64_t> state;
};

/// Fresh float32 draws in every run: standard normal, or uniform in [0, 1).
///
/// No inputs. Window: one row, so that the number of threads does not change a series.
class RandomKernel final : public Kernel {
 public:
  struct Config {
    /// If null, each run is seeded by the system, so that the children of a fork differ.
    std::shared_ptr<RandomSeries> series;
    Index count;
    bool normal;
  };

  static Status validate(const Config& config) { return validate_sizes({config.count}); }
  void configure(Config config);
  const char* name() const override { return "random"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  Config config_;
};

}  // namespace opdock
