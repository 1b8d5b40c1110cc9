// Kernels whose results follow from sizes alone. Their elements are integers of 1, 4 or 8 bytes.
#pragma once

#include "core/shape.hpp"

namespace opdock {

/// Writes the given values. Window: one row.
class SizesKernel final : public Kernel {
 public:
  struct Config {
    Index element_size;
    std::vector<Index> values;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "sizes"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  Config config_;
};

/// Writes 0, 1, 2 and so on. Window: one row.
class RangeKernel final : public Kernel {
 public:
  struct Config {
    Index element_size;
    Index count;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "range"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  Config config_;
};

}  // namespace opdock
