#pragma once

#include <algorithm>
#include <cstdint>

#include "core/shape.hpp"

namespace opdock {

/// The coordinates of each true element of a bool tensor, as int64 rows; then rows of zeros, up to
/// the number of elements.
///
/// Window: one row, since where a result goes depends on all before it.
class CoordinatesKernel final : public Kernel {
 public:
  struct Config {
    std::vector<Index> shape;
  };

  static Status validate(const Config& config) { return validate_sizes(config.shape); }

  void configure(Config config) {
    shape_ = std::move(config.shape);
    const Index size = product(shape_);
    inputs_ = {{size, 1}};
    output_ = ImageShape{1, size, 1, length(shape_)}.extent<std::int64_t>();
    workload_.window = {{0, 1}};
    workload_.cycles = static_cast<double>(output_.bytes());
  }

  const char* name() const override { return "coordinates"; }

  void run(const Operands& operands, const Window&, const ThreadInfo&) const override {
    const Index size = output_.rows, rank = length(shape_);
    std::int64_t* row = operands.output<std::int64_t>();
    for (Index at = 0; at < size; ++at) {
      if (!operands.input<std::uint8_t>()[at]) continue;
      for (Index axis = rank - 1, rest = at; axis >= 0; rest /= shape_[axis--]) {
        row[axis] = rest % shape_[axis];
      }
      row += rank;
    }
    std::fill(row, operands.output<std::int64_t>() + size * rank, 0);
  }

 private:
  std::vector<Index> shape_;
};

}  // namespace opdock
