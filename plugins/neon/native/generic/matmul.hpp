#pragma once

#include "generic/microkernels.hpp"
#include "movement/matrix_batch.hpp"

namespace opdock {

/// [rows, depth] times [depth, columns], in float64, int32 or int64. Window: rows of all products.
class PlainMatMulKernel final : public Kernel {
 public:
  struct Config {
    bool is_float;
    Index element_size;
    Index rows;
    Index depth;
    Index columns;
    /// The axes before each input's matrices. They have one rank, and broadcast.
    std::vector<Index> a_batch;
    std::vector<Index> b_batch;
  };

  static Status validate(const Config& config) {
    const auto& [is_float, size, rows, depth, columns, a_batch, b_batch] = config;
    OPDOCK_REQUIRE(size == 8 || (size == 4 && !is_float), "there is no product for this type");
    return MatrixBatch::validate(a_batch, b_batch, rows, depth, columns);
  }

  void configure(Config config) {
    config_ = std::move(config);
    const auto& [is_float, size, rows, depth, columns, a_batch, b_batch] = config_;
    const GenericMicrokernels& micro = generic_microkernels();
    multiply_ = is_float    ? micro.multiply_float64
                : size == 4 ? micro.multiply_int32
                            : micro.multiply_int64;
    batch_ = MatrixBatch(a_batch, b_batch);
    inputs_ = {{product(a_batch) * rows, depth * size, size},
               {product(b_batch) * depth, columns * size, size}};
    output_ = {batch_.count() * rows, columns * size, size};
    workload_.window = {{0, output_.rows}};
    workload_.row_step = 4;
    workload_.cycles = 0.25 * output_.rows * depth * columns;
  }

  const char* name() const override { return "plain_matmul"; }

  void run(const Operands& operands, const Window& window, const ThreadInfo&) const override {
    for_each_image(window.rows, config_.rows, [&](Index index, Range rows) {
      const Index a_row = batch_.a_matrix(index) * config_.rows + rows.begin;
      const Index b_row = batch_.b_matrix(index) * config_.depth;
      const Index row = index * config_.rows + rows.begin;
      multiply_({operands.input<std::byte>(0) + a_row * inputs_[0].row_bytes,
                 operands.input<std::byte>(1) + b_row * inputs_[1].row_bytes,
                 operands.output<std::byte>() + row * output_.row_bytes, rows.size(), config_.depth,
                 config_.columns});
    });
  }

 private:
  Config config_;
  MatrixBatch batch_;
  void (*multiply_)(const PlainProduct&) = nullptr;
};

}  // namespace opdock
