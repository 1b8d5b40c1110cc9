#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "core/shape.hpp"
#include "float/microkernels.hpp"

namespace opdock {

/// The int64 positions of the `k` first along the middle axis of [outer, length, inner], in order.
/// Equals keep their order. A heap holds the best so far, so most elements take one comparison.
///
/// The input is float32 or int64. Window: `outer` by `inner`.
class TopKKernel final : public Kernel {
 public:
  struct Config {
    Index outer;
    Index length;
    Index inner;
    Index k;
    bool is_float;
    bool largest;
    bool nan_is_least;
  };

  static Status validate(const Config& config) {
    OPDOCK_CHECK(validate_sizes({config.outer, config.length, config.inner}));
    OPDOCK_REQUIRE(config.k > 0 && config.k <= config.length, "k does not fit the axis");
    return {};
  }

  void configure(const Config& config) {
    config_ = config;
    const ImageShape input{1, config.outer, config.length, config.inner};
    inputs_ = {config.is_float ? input.extent<float>() : input.extent<std::int64_t>()};
    output_ = ImageShape{1, config.outer, config.k, config.inner}.extent<std::int64_t>();
    workload_.window = {{0, config.outer}, {0, config.inner}};
    workload_.cycles = (2.0 * config.length + 100.0 * config.k) * config.outer * config.inner;
    workload_.workspace_bytes = bytes_of<Candidate>(config.k);
  }

  const char* name() const override { return "top_k"; }

  void run(const Operands& operands, const Window& window,
           const ThreadInfo& thread) const override {
    const Index length = config_.length, inner = config_.inner, k = config_.k;
    Candidate* best = thread.workspace_as<Candidate>();
    for (Index row = window.rows.begin; row < window.rows.end; ++row) {
      for (Index column = window.columns.begin; column < window.columns.end; ++column) {
        const Index first = row * length * inner + column;
        config_.is_float ? find(operands.input<float>() + first, best)
                         : find(operands.input<std::int64_t>() + first, best);
        std::int64_t* positions = operands.output<std::int64_t>() + row * k * inner + column;
        for (Index at = 0; at < k; ++at) positions[at * inner] = best[at].position;
      }
    }
  }

 private:
  /// Once the heap has seen enough, most blocks of floats are passed over for their extreme.
  static constexpr Index kBlock = 32;

  /// The lesser comes first.
  struct Candidate {
    std::int64_t rank;
    std::int64_t position;

    bool operator<(const Candidate& other) const {
      return rank != other.rank ? rank < other.rank : position < other.position;
    }
  };

  static std::int64_t as_integer(std::int64_t x) { return x; }

  /// In the same order, with the two zeros equal.
  std::int64_t as_integer(float x) const {
    if (x != x) return config_.nan_is_least ? INT32_MIN : INT32_MAX;
    std::int32_t bits;
    std::memcpy(&bits, &x, sizeof bits);
    const std::int32_t sign = bits >> 31;
    return ((bits & INT32_MAX) ^ sign) - sign;
  }

  template <class T>
  void find(const T* values, Candidate* best) const {
    const Index length = config_.length, inner = config_.inner, k = config_.k;
    const std::int64_t flip = config_.largest ? -1 : 0;
    const auto rank = [&](Index at) { return as_integer(values[at * inner]) ^ flip; };
    for (Index at = 0; at < k; ++at) best[at] = {rank(at), at};
    std::make_heap(best, best + k);
    for_each_piece({k, length}, kBlock, [&](Range block) {
      if constexpr (std::is_same_v<T, float>) {
        if (inner == 1 && block.begin >= k * kBlock / 2) {
          const Reduction extreme = config_.largest ? Reduction::max : Reduction::min;
          const float bound = micro_->reduce_run(extreme, values + block.begin, block.size());
          if (bound == bound && (as_integer(bound) ^ flip) >= best->rank) return;
        }
      }
      for (Index at = block.begin; at < block.end; ++at) {
        if (rank(at) < best->rank) replace_worst(best, {rank(at), at});
      }
    });
    std::sort(best, best + k);
  }

  void replace_worst(Candidate* heap, Candidate newcomer) const {
    Index hole = 0;
    for (Index child = 1; child < config_.k; child = 2 * hole + 1) {
      child += child + 1 < config_.k && heap[child] < heap[child + 1];
      if (heap[child] < newcomer) break;
      heap[hole] = heap[child];
      hole = child;
    }
    heap[hole] = newcomer;
  }

  const FloatMicrokernels* micro_ = &float_microkernels();
  Config config_;
};

}  // namespace opdock
