// Plain loops for any element type, which the compiler vectorizes as it can.
//
// A loop is found once, by the name of its operator and NumPy's name for its type. Bools are
// "uint8". Integers wrap around.
#pragma once

#include <string>
#include <vector>

#include "core/window.hpp"

namespace opdock {

/// A function of `count` neighbouring elements of each input. The output may be one of them.
struct ElementLoop {
  static constexpr Index kMostInputs = 3;

  /// Gives null, or what is wrong with the values of an input.
  const char* (*run)(const void* const* inputs, Index count, void* output) = nullptr;
  /// The bytes of an element of each input, and of the output.
  std::vector<Index> input_sizes;
  Index output_size = 0;
  /// A rough cost of one element.
  double cycles = 0;
};

/// A function along the first axis of a [length, inner] matrix, for some of its columns.
struct AxisLoop {
  struct Walk {
    Index length;
    Index inner;
    Range columns;
    /// Whether to start from the end: the last of equal extremes wins, and sums run backwards.
    bool reverse;
    /// Whether a running sum leaves each element itself out.
    bool exclusive;
  };

  void (*run)(const void* input, const Walk& walk, void* output) = nullptr;
  Index input_size = 0;
  Index output_size = 0;
  /// Whether the output has `length` rows, and not one.
  bool keeps_length = false;
};

// These throw std::invalid_argument if there is no such loop.
ElementLoop function_loop(const std::string& op, const std::string& type);
ElementLoop cast_loop(const std::string& from, const std::string& to);
ElementLoop select_loop(Index element_size);
AxisLoop axis_loop(const std::string& op, const std::string& type);

}  // namespace opdock
