// The kernels of two-stage detectors, in float32.
#pragma once

#include "core/shape.hpp"

namespace opdock {

/// As `opdock.ops.NonMaxSuppression`. The inputs are the boxes and their scores. The output has
/// 4-byte words: the `most` indices, their scores, and the count.
///
/// With a `sigma`, a box's score is lowered only when it comes to the top of the heap. That needs
/// positive scores, since a negative one would rise.
///
/// Window: one row, since each pick depends on those before it.
class SuppressionKernel final : public Kernel {
 public:
  struct Config {
    Index boxes;
    Index most;
    float iou_threshold;
    float score_threshold;
    float sigma;
  };

  static Status validate(const Config& config);
  void configure(const Config& config);
  const char* name() const override { return "suppression"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  Config config_;
};

/// As `opdock.ops.RoiAlign`. The inputs are the images, the boxes, and each box's image.
///
/// Window: the rows of cells of all boxes.
class RoiAlignKernel final : public Kernel {
 public:
  struct Config {
    ImageShape input;
    /// Its batch is the number of boxes.
    ImageShape output;
    Index index_size;
    Index samples;
    float scale;
    bool half_pixel;
    bool is_max;
  };

  static Status validate(const Config& config);
  void configure(const Config& config);
  const char* name() const override { return "roi_align"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  /// Gives the fault, if there is one.
  const char* pool_row(const float* image, const float* box, Index row, float* cells) const;

  Config config_;
};

}  // namespace opdock
