#pragma once

#include <vector>

#include "core/sampling.hpp"
#include "float/microkernels.hpp"

namespace opdock {

/// Bilinear resizing. An input row is resized along its width once, and then blended into all
/// the output rows that read it.
///
/// Window: output rows.
class ResizeKernel : public Kernel {
 public:
  using Config = Resizing;

  static Status validate(const Config& config) { return config.validate(); }
  void configure(const Config& config);
  const char* name() const override { return "resize"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;
  Range input_rows(Index input, Range output_rows) const override;

 protected:
  /// Resizes a row of the input along its width. Other element types override both of these.
  virtual void resize_row(const Operands& operands, Index row, const ThreadInfo& thread,
                          float* line) const;
  virtual void blend_lines(const float* upper, const float* lower, float weight,
                           const Operands& operands, Index row) const;

  void blend_pixels(const float* input, float* line) const;
  /// The start of the workspace holds two lines of the output.
  Index line_bytes() const { return round_up(bytes_of<float>(line_size_), kCacheLine); }

  Index line_size_ = 0;

 private:
  /// The blend of an output row, with rows counted through the batch.
  Blend row_blend(Index row) const;

  const FloatMicrokernels* micro_ = nullptr;
  ImageShape input_;
  /// One for each row of an output image, and one for each column.
  std::vector<Blend> rows_;
  std::vector<Blend> columns_;
};

}  // namespace opdock
