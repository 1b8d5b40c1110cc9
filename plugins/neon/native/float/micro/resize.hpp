// The two halves of bilinear resizing.
#pragma once

#include "float/micro/elementwise.hpp"

namespace opdock::OPDOCK_ISA {

OPDOCK_FLATTEN inline void blend_rows(const float* first, const float* second, float weight,
                                      Index count, float* output) {
  const auto blend = [&](Floats a, Floats b) {
    return multiply_add(b, splat(weight), a * (1 - weight));
  };
  transform(count, output, blend, first, second);
}

OPDOCK_FLATTEN inline void blend_pixels(const float* input, const Blend* blends, Index width,
                                        Index channels, float* output) {
  if (channels == 1) {
    for (Index x = 0; x < width; ++x) {
      const auto [first, second, weight] = blends[x];
      output[x] =
          multiply_add(splat(input[second]), splat(weight), splat(input[first] * (1 - weight)))[0];
    }
    return;
  }
  for (Index x = 0; x < width; ++x, output += channels) {
    const auto [first, second, weight] = blends[x];
    blend_rows(input + first * channels, input + second * channels, weight, channels, output);
  }
}

}  // namespace opdock::OPDOCK_ISA
