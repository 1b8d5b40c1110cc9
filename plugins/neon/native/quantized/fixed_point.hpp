// The fixed-point arithmetic that defines the integer LSTM. A 16-bit number with `n` whole bits
// stands for its integer over 2^(15 - n).
#pragma once

#include <algorithm>
#include <cstdint>

namespace opdock::fixed_point {

/// Holds the product of two 32-bit numbers, which an Index does not on a 32-bit processor.
using Wide = std::int64_t;

template <class T>
Wide saturated(Wide x) {
  constexpr Wide kMost = (Wide{1} << (8 * sizeof(T) - 1)) - 1;
  return std::clamp<Wide>(x, -kMost - 1, kMost);
}

/// x / 2^bits, with ties away from zero.
inline Wide shifted_down(Wide x, int bits) {
  return (x + (((Wide{1} << bits) - (x < 0)) >> 1)) >> bits;
}

/// A real factor as a 31-bit fraction and a shift. The product is rounded after each of the two.
class Multiplier {
 public:
  explicit Multiplier(float factor);

  /// `x` fits 32 bits, and one more.
  Wide operator()(Wide x) const {
    const Wide product = saturated<std::int32_t>(x * (Wide{1} << up_)) * fraction_;
    return shifted_down((product + (1 << 30)) >> 31, down_);
  }

 private:
  Wide fraction_;
  int up_;
  int down_;
};

constexpr int kGateWholeBits = 3;
constexpr int kFewestWholeBits = -15;
constexpr int kMostWholeBits = 6;

// Tables of results with no whole bits. Each points at the entry for zero, in the middle of those
// for all 16-bit numbers, is made when it is first asked for, and stays.
const std::int16_t* sigmoid_table();
const std::int16_t* tanh_table(int whole_bits);

}  // namespace opdock::fixed_point
