#pragma once

#include "movement/axes.hpp"

namespace opdock {

/// Joins inputs of [rows, width, part_bytes[i]] along their last axis. A part may be empty.
///
/// Window: rows by inputs.
class ConcatKernel final : public Kernel {
 public:
  struct Config {
    Index rows;
    Index width;
    std::vector<Index> part_bytes;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "concat"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  Config config_;
  /// Where each part starts in an output pixel, and then the pixel's size.
  std::vector<Index> offsets_;
};

}  // namespace opdock
