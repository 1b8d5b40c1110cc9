#pragma once

#include <vector>

#include "float/panels.hpp"
#include "movement/matrix_batch.hpp"

namespace opdock {

/// Products of matrices that both arrive at run time: [rows, depth] times [depth, columns].
///
/// Window: the rows of all products, by panels of columns.
class MatMulKernel final : public Kernel {
 public:
  struct Config {
    Index rows;
    Index depth;
    Index columns;
    /// Whether the second input holds [columns, depth].
    bool transpose_b;
    /// The axes before each input's matrices. They have one rank, and broadcast.
    std::vector<Index> a_batch;
    std::vector<Index> b_batch;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "matmul"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  void multiply_in_place(const float* a, const float* b, Index rows, Range columns,
                         float* output) const;
  void multiply_packed(const float* a, const float* b, Index rows, Range panels, float* packed,
                       float* output) const;

  const FloatMicrokernels* micro_ = nullptr;
  Config config_;
  MatrixBatch batch_;
  std::vector<Range> panels_;
  /// Whether there are too few rows to repay packing the second input.
  bool is_thin_ = false;
  DepthOrder depth_;
  std::vector<Index> row_offsets_;
  std::vector<float> zero_bias_;
};

}  // namespace opdock
