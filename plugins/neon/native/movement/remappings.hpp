// The operators that a RemapKernel runs. Each builds that kernel's tables for its sizes.
#pragma once

#include <string>

#include "core/choice.hpp"
#include "core/sampling.hpp"

namespace opdock {

/// Adds elements before and after those of each axis, as `numpy.pad` does.
class PadKernel final : public ChoosingKernel {
 public:
  enum class Mode { constant, reflect, symmetric, edge, wrap };

  struct Config {
    std::vector<Index> shape;
    std::vector<Index> before;
    std::vector<Index> after;
    Mode mode;
    /// The bytes of one element, which is the fill of a constant mode.
    std::string fill;
  };

  static Status validate(const Config& config);
  void configure(Config config);
};

/// Nearest-neighbour resizing.
class ResizeNearestKernel final : public ChoosingKernel {
 public:
  struct Config {
    Index element_size;
    ImageShape input;
    Index height;
    Index width;
    Sampling sampling;
  };

  static Status validate(const Config& config);
  void configure(const Config& config);
};

/// Repeats each byte of an image so many times.
class RepeatBytesKernel final : public ChoosingKernel {
 public:
  struct Config {
    ImageShape input;
    Index times;
  };

  static Status validate(const Config& config);
  void configure(const Config& config);
};

}  // namespace opdock
