#include "quantized/fixed_point.hpp"

#include <cmath>
#include <limits>
#include <mutex>
#include <vector>

namespace opdock::fixed_point {
namespace {

/// The nearest that a number with no whole bits comes to one.
constexpr Wide kOne = INT16_MAX;

Wide narrow(Wide x) { return saturated<std::int16_t>(x); }
Wide times(Wide a, Wide b) { return narrow((a * b + (1 << 14)) >> 15); }
Wide constant(double value, int whole_bits = 0) {
  return std::llrint(std::ldexp(value, 15 - whole_bits));
}

/// A Taylor series about -1/8 for the last quarter, times a factor for each higher bit.
Wide exp_of_negative(Wide x, int whole_bits) {
  static const std::vector<Wide> factors = [] {
    std::vector<Wide> values;
    for (int power = -2; power <= kMostWholeBits; ++power) {
      values.push_back(constant(std::exp(-std::ldexp(1, power))));
    }
    return values;
  }();
  if (x == 0) return kOne;
  const int quarter_bit = 13 - whole_bits;
  const Wide quarter = Wide{1} << quarter_bit, last_quarter = (x & (quarter - 1)) - quarter;
  const Wide near = last_quarter * (1 << whole_bits) + constant(1.0 / 8);
  const Wide square = times(near, near);
  const Wide higher = shifted_down(times(square, square), 2) + times(square, near);
  const Wide series = near + shifted_down(times(higher, constant(1.0 / 3)) + square, 1);
  const Wide centre = constant(std::exp(-1.0 / 8));
  Wide result = narrow(centre + times(centre, series));
  for (int bit = 0; bit < whole_bits + 2; ++bit) {
    if ((last_quarter - x) >> (quarter_bit + bit) & 1) result = times(result, factors[bit]);
  }
  return result;
}

/// Three steps of Newton's method. The result has two whole bits.
Wide two_over_one_plus(Wide x) {
  const Wide half_divisor = (x + kOne + 1) >> 1;
  Wide estimate = constant(48.0 / 17, 2) + times(half_divisor, constant(-32.0 / 17, 2));
  for (int step = 0; step < 3; ++step) {
    const Wide error = constant(1, 2) - times(half_divisor, estimate);
    estimate += narrow(times(estimate, error) * 4);
  }
  return estimate;
}

/// The table of a function with f(-x) = `sum` - f(x), from its values for positive x.
class Table {
 public:
  template <class Function>
  const std::int16_t* get(Wide at_zero, Wide sum, Function function) {
    constexpr Wide kHalf = kOne + 1;
    std::call_once(made_, [&] {
      entries_.assign(2 * kHalf + 1, static_cast<std::int16_t>(at_zero));
      for (Wide x = 1; x <= kHalf; ++x) {
        entries_[kHalf + x] = static_cast<std::int16_t>(function(x));
        entries_[kHalf - x] = static_cast<std::int16_t>(sum - entries_[kHalf + x]);
      }
    });
    return entries_.data() + kHalf;
  }

 private:
  std::once_flag made_;
  std::vector<std::int16_t> entries_;
};

}  // namespace

Multiplier::Multiplier(float factor) {
  const double finite = std::isfinite(factor) ? factor : std::numeric_limits<float>::max();
  int exponent = 0;
  fraction_ = std::llrint(std::ldexp(std::frexp(finite, &exponent), 31));
  up_ = std::clamp(exponent, 0, 31);
  down_ = std::clamp(-exponent, 0, 62);
}

const std::int16_t* sigmoid_table() {
  static Table& table = *new Table;  // never destroyed, as a run may outlast `main`
  return table.get(constant(0.5), kOne, [](Wide x) {
    return narrow(two_over_one_plus(exp_of_negative(-x, kGateWholeBits)) * 2);
  });
}

const std::int16_t* tanh_table(int whole_bits) {
  static Table* const tables = new Table[kMostWholeBits - kFewestWholeBits + 1];
  return tables[whole_bits - kFewestWholeBits].get(0, 0, [whole_bits](Wide x) {
    // Converters write such cells, but the format defines nothing for them.
    if (whole_bits < 0) return constant(std::tanh(std::ldexp(x, whole_bits - 15)));
    return narrow((two_over_one_plus(exp_of_negative(-x, whole_bits + 1)) - constant(1, 2)) * 4);
  });
}

}  // namespace opdock::fixed_point
