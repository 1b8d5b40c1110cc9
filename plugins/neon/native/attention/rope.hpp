#pragma once

#include "attention/microkernels.hpp"
#include "core/shape.hpp"

namespace opdock {

/// Rotary positions. Channels beyond those of the tables are copied.
///
/// Inputs: the tensor, the cosines and the sines. Window: the runs along the last axis.
class RopeKernel final : public Kernel {
 public:
  struct Config {
    std::vector<Index> shape;
    /// Of both tables, which broadcast along all axes but the last.
    std::vector<Index> table_shape;
    bool interleaved;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "rope"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  Index table_offset(Index row) const;

  const AttentionMicrokernels* micro_ = nullptr;
  Config config_;
};

}  // namespace opdock
