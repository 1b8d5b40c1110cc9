#pragma once

#include <memory>

#include "float/epilogue.hpp"
#include "float/panels.hpp"
#include "packed/weights.hpp"

namespace opdock {

/// A fully connected layer on floats, with packed weights. It has three methods:
///
///   rounded    the input is rounded to 8 bits, and multiplied by the codes as integers
///   one_row    each weight becomes a float in a register, where it is used once
///   expanded   a few panels at a time become floats in the workspace, for the float32 product
///
/// Inputs: the rows, and the epilogue's residual. Window: rows by strips of channels.
class PackedProductKernel final : public Kernel {
 public:
  struct Config {
    std::shared_ptr<const PackedWeights> weights;
    Index rows;
    bool rounds_input;
    Epilogue epilogue;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "packed_product"; }
  const void* first_weights(const Window& window) const override;
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  enum class Method { rounded, one_row, expanded };

  void configure_rounded();
  void configure_one_row();
  void configure_expanded();
  void run_rounded(const Operands& operands, const Window& window, const ThreadInfo& thread) const;
  void run_one_row(const Operands& operands, const Window& window, const ThreadInfo& thread) const;
  void run_expanded(const Operands& operands, const Window& window, const ThreadInfo& thread) const;

  Config config_;
  Method method_ = Method::rounded;
  /// The channels of one column of the window, and the rows that meet each in turn.
  Index strip_channels_ = kPanelChannels;
  Index block_rows_ = 1;
  DepthOrder depth_order_;
  std::vector<Index> row_offsets_;
};

}  // namespace opdock
