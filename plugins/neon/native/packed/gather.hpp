#pragma once

#include <cstdint>

#include "core/shape.hpp"
#include "generic/microkernels.hpp"

namespace opdock {

/// Looks up rows of a packed table, which stays as the model has it, and gives them as floats. A
/// negative index counts from the end, and one that is out of range is a fault.
///
/// Inputs: the table and the indices; for codes also the scales of each row's blocks, and their
/// zero points. Window: the rows of the output.
class PackedGatherKernel final : public Kernel {
 public:
  struct Config {
    Index rows;
    Index row_bytes;
    Index depth;
    /// 2, 4 or 8 for codes, and 16 for float16.
    Index bits;
    bool is_signed;
    Index block_size;
    /// Whether one zero point serves all blocks.
    bool shares_zero_point;
    Index count;
    /// 4 or 8, for signed indices of so many bytes.
    Index index_size;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "packed_gather"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  void dequantize(const Operands& operands, Index row, float* output) const;

  const GenericMicrokernels* micro_ = nullptr;
  Config config_;
};

}  // namespace opdock
