#include "core/sampling.hpp"

namespace opdock {

std::vector<float> Sampling::positions(Index axis, Index input_size, Index output_size) const {
  const Index corner = coordinates == Coordinates::align_corners ? 1 : 0;
  const float ratio = static_cast<float>(input_size - corner) /
                      static_cast<float>(greater(output_size - corner, 1));
  const float step = steps ? (*steps)[axis] : ratio;
  const float centre = coordinates == Coordinates::half_pixel ? 0.5f : 0;
  const auto last = static_cast<float>(input_size - 1);
  std::vector<float> result(output_size);
  for (Index at = 0; at < output_size; ++at) {
    // Volatile, since a fused multiply-add would round once less, and decide ties differently.
    const volatile float scaled = (static_cast<float>(at) + centre) * step;
    const float position = scaled - centre + shifts[axis];
    result[at] = position > 0 ? (position < last ? position : last) : 0;
  }
  return result;
}

std::vector<Blend> Sampling::blends(Index axis, Index input_size, Index output_size) const {
  std::vector<Blend> result;
  result.reserve(output_size);
  for (const float position : positions(axis, input_size, output_size)) {
    const Index first = lesser(static_cast<Index>(position), input_size - 1);
    const float weight = position - static_cast<float>(first);
    result.push_back({first, lesser(first + 1, input_size - 1), weight});
  }
  return result;
}

std::vector<Index> Sampling::nearest(Index axis, Index input_size, Index output_size) const {
  const auto rounds_up = [&](float fraction) {
    if (rounding == Rounding::half_up) return fraction >= 0.5f;
    if (rounding == Rounding::half_down) return fraction > 0.5f;
    return rounding == Rounding::ceil && fraction > 0;
  };
  std::vector<Index> result;
  result.reserve(output_size);
  for (const Blend& blend : blends(axis, input_size, output_size)) {
    result.push_back(rounds_up(blend.weight) ? blend.second : blend.first);
  }
  return result;
}

}  // namespace opdock
