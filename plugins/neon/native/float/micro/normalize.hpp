// Softmax and layer normalization of runs of values.
#pragma once

#include "float/micro/elementwise.hpp"
#include "float/micro/math.hpp"
#include "float/micro/reduce.hpp"

namespace opdock::OPDOCK_ISA {

/// A maximum that may lose a NaN, for a softmax, whose sum spreads it anyway.
struct Peak {
  static constexpr float kIdentity = -kInfinity;
  static OPDOCK_INLINE Floats combine(Floats a, Floats b) { return at_least(a, b); }
};

/// For runs that fill little of a vector.
inline void softmax_of_short_runs(const float* input, Index size, Index count, float beta,
                                  float* output) {
  const float sign = beta < 0 ? -1 : 1;
  for (Index first = 0; first < size; first += count) {
    float peak = -kInfinity;
    for (Index at = first; at < first + count; ++at)
      peak = peak > sign * input[at] ? peak : sign * input[at];
    for (Index at = first; at < first + count; ++at) output[at] = input[at] - sign * peak;
  }
  transform(size, output, [&](Floats x) { return exp(x * beta); }, output);
  for (Index first = 0; first < size; first += count) {
    float sum = 0;
    for (Index at = first; at < first + count; ++at) sum += output[at];
    const float scale = 1 / sum;
    for (Index at = first; at < first + count; ++at) output[at] *= scale;
  }
}

/// Each pass goes over all runs, so that none waits for the reduction before it.
OPDOCK_FLATTEN inline void softmax(const float* input, Index runs, Index count, float beta,
                                   float* output) {
  constexpr Index kShortRun = 6;
  const Index size = runs * count;
  if (count <= kShortRun) return softmax_of_short_runs(input, size, count, beta, output);
  const float sign = beta < 0 ? -1 : 1;
  for (Index first = 0; first < size; first += count) {
    const float peak =
        sign * fold_run<Peak>(input + first, count, [&](Floats x) { return x * sign; });
    transform(count, output + first, [&](Floats x) { return x - peak; }, input + first);
  }
  transform(size, output, [&](Floats x) { return exp(x * beta); }, output);
  for (float* run = output; run < output + size; run += count) {
    const float scale = 1 / fold_run<Sum>(run, count, [](Floats x) { return x; });
    transform(count, run, [&](Floats x) { return x * scale; }, run);
  }
}

OPDOCK_FLATTEN inline void log_softmax(const float* input, Index count, float* output) {
  const float peak = fold_run<Peak>(input, count, [](Floats x) { return x; });
  // The greatest power is 1, and adding the others to it would round the small ones away.
  const float peaks =
      fold_run<Sum>(input, count, [&](Floats x) { return x - peak == 0 ? splat(1) : splat(0); });
  const float lesser = fold_run<Sum>(
      input, count, [&](Floats x) { return x - peak == 0 ? splat(0) : exp(x - peak); });
  const float log_sum = __builtin_log1pf(peaks - 1 + lesser);
  transform(count, output, [&](Floats x) { return x - peak - log_sum; }, input);
}

OPDOCK_FLATTEN inline void log_softmax_columns(float* values, Index length, Index stride,
                                               Index count) {
  for (Index at = 0; at < count; at += kLanes) {
    const auto row = [&](Index index) {
      return load_up_to(values + index * stride + at, count - at);
    };
    const Floats peak = fold<Peak>(length, row);
    Floats other_peaks = splat(-1), lesser = splat(0);
    for (Index index = 0; index < length; ++index) {
      const Floats gap = row(index) - peak;
      other_peaks += gap == 0 ? splat(1) : splat(0);
      lesser += gap == 0 ? splat(0) : exp(gap);
    }
    const Floats log_sum = log_of_one_plus(other_peaks + lesser);
    for (Index index = 0; index < length; ++index) {
      store_up_to(values + index * stride + at, row(index) - peak - log_sum, count - at);
    }
  }
}

OPDOCK_FLATTEN inline void layer_norm(const float* input, Index count, bool centres,
                                      const float* scale, const float* shift, float epsilon,
                                      float* output) {
  const float size = static_cast<float>(count);
  const float mean = centres ? reduce_run(Reduction::sum, input, count) / size : 0;
  const float squares =
      fold_run<Sum>(input, count, [&](Floats x) { return (x - mean) * (x - mean); });
  const Floats inverse_deviation = 1 / square_root(splat(squares / size + epsilon));
  const auto normalize = [&](Floats x, Floats gamma, Floats beta) {
    return multiply_add((x - mean) * inverse_deviation, gamma, beta);
  };
  transform(count, output, normalize, input, scale, shift);
}

}  // namespace opdock::OPDOCK_ISA
