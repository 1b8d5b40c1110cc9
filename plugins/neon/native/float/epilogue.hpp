#pragma once

#include <vector>

#include "core/shape.hpp"
#include "float/microkernels.hpp"

namespace opdock {

/// What a convolution does after its sums: activation(bias + sum + residual).
struct Epilogue {
  std::vector<float> bias;
  Activation activation;
  /// A finite one for each channel, for a PRelu.
  std::vector<float> slopes;
  /// If not 0, input 1 is a residual with so many channels, added to the output's first ones.
  Index residual_channels = 0;

  Status validate(const ImageShape& output) const {
    OPDOCK_REQUIRE(length(bias) == output.channels, "the bias does not fit the channels");
    const bool is_prelu = activation.kind == ActivationKind::prelu;
    OPDOCK_REQUIRE(length(slopes) == (is_prelu ? output.channels : 0), "wrong number of slopes");
    OPDOCK_REQUIRE(residual_channels >= 0 && residual_channels <= output.channels,
                   "the residual has more channels than the output");
    return {};
  }

  /// Readies the epilogue to run, and appends the residual to a kernel's `inputs`.
  void configure(ImageShape output, std::vector<Extent>& inputs) {
    bias.resize(output.channels + kMostFloatLanes);
    if (!slopes.empty()) slopes.resize(output.channels + kMostFloatLanes);
    output.channels = residual_channels;
    if (residual_channels > 0) inputs.push_back(output.extent<float>());
  }

  /// The output from `pixel` on, taking every `step`th pixel.
  FloatOutput output_at(const Operands& operands, Index channels, Index pixel,
                        Index step = 1) const {
    const bool has_residual = residual_channels > 0;
    return {operands.output<float>() + pixel * channels,
            step * channels,
            has_residual ? operands.input<float>(1) + pixel * residual_channels : nullptr,
            step * residual_channels,
            residual_channels,
            bias.data(),
            slopes.data(),
            activation};
  }
};

}  // namespace opdock
