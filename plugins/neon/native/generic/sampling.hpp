#pragma once

#include "core/shape.hpp"

namespace opdock {

/// As `opdock.ops.BilinearSample`. The inputs are the images, and the rows and the columns of each
/// image's points.
///
/// Window: the points of all images.
class BilinearSampleKernel final : public Kernel {
 public:
  /// Float32 counts exactly up to here.
  static constexpr Index kMostPixels = 1 << 24;

  struct Config {
    ImageShape input;
    Index points;
    bool has_zeros_outside;
  };

  static Status validate(const Config& config);
  void configure(const Config& config);
  const char* name() const override { return "bilinear_sample"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  Config config_;
  std::vector<float> zero_pixel_;
};

}  // namespace opdock
