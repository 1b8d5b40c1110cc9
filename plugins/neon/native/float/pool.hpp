#pragma once

#include "core/pooling.hpp"
#include "float/microkernels.hpp"

namespace opdock {

/// The mean or the maximum of each window, padding left out; then a clamp.
template <class T>
class BasicPoolKernel final : public PoolingKernel {
 public:
  struct Config {
    Geometry geometry;
    bool average;
    float low;
    float high;
  };

  static Status validate(const Config& config) { return validate_windows(config.geometry); }
  void configure(Config config);
  const char* name() const override { return "pool"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  const BasicFloatMicrokernels<T>* micro_ = nullptr;
  Config config_;
};

}  // namespace opdock
