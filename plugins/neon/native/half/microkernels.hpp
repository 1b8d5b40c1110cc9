// The micro-kernels for float16. Most are the float32 ones, compiled for another vector type.
#pragma once

#include "core/half.hpp"
#include "float/microkernels.hpp"

namespace opdock {

constexpr Index kHalfLanes = 8;

struct HalfMicrokernels : BasicFloatMicrokernels<Half> {
  void (*narrow)(const float* input, Index count, Half* output);
  void (*widen)(const Half* input, Index count, float* output);
};

// clang-format off
namespace neon_fp16 { extern const HalfMicrokernels kHalfMicrokernels; }
// clang-format on

/// Throws std::invalid_argument unless `has_half_vectors()`.
const HalfMicrokernels& half_microkernels();

}  // namespace opdock
