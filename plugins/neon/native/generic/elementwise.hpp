#pragma once

#include "generic/loops.hpp"
#include "movement/axes.hpp"

namespace opdock {

/// A loop over inputs that broadcast. A loop reads neighbouring elements only, so an input that is
/// broadcast is first spread out in the workspace, a block at a time.
///
/// Window: the elements of the output.
class ElementwiseKernel final : public Kernel {
 public:
  struct Config {
    ElementLoop loop;
    std::vector<Index> shape;
    /// The shape of each input in turn, with as many axes as the output's.
    std::vector<Index> input_shapes;
  };

  static Status validate(const Config& config);
  void configure(Config config);
  const char* name() const override { return "elementwise"; }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const override;

 private:
  /// Copies what `elements` of the output read from an input that is broadcast.
  void spread(Index input, const std::byte* source, Range elements, std::byte* target) const;

  ElementLoop loop_;
  /// How each input is laid over the output; empty if it has the output's shape.
  std::array<std::vector<Axis>, ElementLoop::kMostInputs> views_;
};

}  // namespace opdock
