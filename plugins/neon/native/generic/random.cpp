#include "generic/random.hpp"

#include <sys/random.h>

#include <cmath>

namespace opdock {
namespace {

// SplitMix64 (Steele, Lea and Flood, 2014): a counter with an odd step, and a hash of it.
constexpr std::uint64_t kStep = 0x9e3779b97f4a7c15;

std::uint64_t mixed(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

/// The low 24 bits as a number in [0, 1).
float fraction(std::uint64_t bits) { return static_cast<float>(bits & 0xffffff) * 0x1p-24f; }

}  // namespace

RandomSeries::RandomSeries(std::uint64_t seed) : state(mixed(seed)) {}

void RandomKernel::configure(Config config) {
  config_ = std::move(config);
  output_ = ImageShape{1, 1, 1, config_.count}.extent<float>();
  workload_.window = {{0, 1}};
  workload_.cycles = (config_.normal ? 30.0 : 3.0) * static_cast<double>(config_.count);
}

void RandomKernel::run(const Operands& operands, const Window&, const ThreadInfo& thread) const {
  const Index count = config_.count;
  std::uint64_t state = 0;
  if (config_.series) {
    state = config_.series->state.fetch_add(kStep * divide_up(count, 2));
  } else if (getentropy(&state, sizeof state) != 0) {
    return thread.fault->store("the system gives no seed for random numbers");
  }
  float* output = operands.output<float>();
  for (Index at = 0; at < count; at += 2) {
    const std::uint64_t bits = mixed(state += kStep);
    float first = fraction(bits), second = fraction(bits >> 32);
    if (config_.normal) {  // by Box and Muller's transform
      const float radius = std::sqrt(-2 * std::log(1 - first)), angle = 6.28318531f * second;
      first = radius * std::cos(angle);
      second = radius * std::sin(angle);
    }
    output[at] = first;
    if (at + 1 < count) output[at + 1] = second;
  }
}

}  // namespace opdock
