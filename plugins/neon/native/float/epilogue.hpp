#pragma once

#include <type_traits>
#include <vector>

#include "core/shape.hpp"
#include "float/channel_values.hpp"
#include "half/microkernels.hpp"

namespace opdock {

/// What a convolution does after its sums: activation(bias + sum + residual).
template <class T>
struct BasicEpilogue {
  ChannelValues<T> bias;
  Activation activation;
  /// A finite one for each channel, for a PRelu.
  ChannelValues<T> slopes;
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

  /// Appends the residual to a kernel's `inputs`.
  void configure(ImageShape output, std::vector<Extent>& inputs) const {
    output.channels = residual_channels;
    if (residual_channels > 0) inputs.push_back(output.extent<T>());
  }

  /// The output from `pixel` on, taking every `step`th pixel.
  BasicFloatOutput<T> output_at(const Operands& operands, Index channels, Index pixel,
                                Index step = 1) const {
    const bool has_residual = residual_channels > 0;
    return {operands.output<T>() + pixel * channels,
            step * channels,
            has_residual ? operands.input<T>(1) + pixel * residual_channels : nullptr,
            step * residual_channels,
            residual_channels,
            bias.data(),
            slopes.data(),
            activation};
  }
};
using Epilogue = BasicEpilogue<float>;

template <class T>
BasicEpilogue<T> stored_as(Epilogue epilogue) {
  if constexpr (std::is_same_v<T, float>) {
    return epilogue;
  } else {
    const auto narrowed = [](const ChannelValues<float>& values) {
      std::vector<Half> halves(values.size());
      half_microkernels().narrow(values.data(), length(values), halves.data());
      return halves;
    };
    return {narrowed(epilogue.bias), epilogue.activation, narrowed(epilogue.slopes),
            epilogue.residual_channels};
  }
}

}  // namespace opdock
