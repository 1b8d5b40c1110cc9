#include "program/formulas.hpp"

#include <algorithm>
#include <stdexcept>

namespace opdock {
namespace {

constexpr Index kMostSymbols = Index{1} << 20;

template <class Wide>
bool are_narrow(Wide a, Wide b) {
  return a == static_cast<Index>(a) && b == static_cast<Index>(b);
}

/// Results saturate here, so that the sum of two cannot overflow.
template <class Wide>
constexpr Wide kHighest = (Wide{1} << (8 * sizeof(Wide) - 2)) - 1;

template <class Wide>
Wide product(Wide a, Wide b) {
  if (are_narrow(a, b) || b == 0) return a * b;
  const Wide most = kHighest<Wide> / (b < 0 ? -b : b);
  if (-most <= a && a <= most) return a * b;
  return (a < 0) != (b < 0) ? -kHighest<Wide> : kHighest<Wide>;
}

template <class Wide>
Wide floor_div(Wide a, Wide b) {
  if (b == 0) return 0;
  const Wide quotient = a / b;
  return quotient - (quotient * b != a && (a < 0) != (b < 0));
}

}  // namespace

void Formulas::append(const std::string& name, Index a, Index b) {
  static const std::vector<std::string> names{
      "symbol", "number", "add", "mul", "min", "max", "floor_div", "broadcast", "is_positive"};
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) throw std::invalid_argument("no such formula: " + name);
  const auto op = static_cast<Op>(found - names.begin());
  if (op == Op::symbol) {
    if (a < 0 || a >= kMostSymbols) throw std::invalid_argument("no such symbol");
    symbol_count_ = greater(symbol_count_, a + 1);
  } else if (op != Op::number && (lesser(a, b) < 0 || greater(a, b) >= size())) {
    throw std::invalid_argument("a formula takes an entry that does not come before it");
  }
  instructions_.push_back({op, a, b});
}

void Formulas::evaluate(const std::vector<Index>& symbols, std::vector<Index>& table) const {
  if (length(symbols) < symbol_count_) throw std::invalid_argument("too few symbols have values");
  thread_local std::vector<Wide> exact_values;  // a loop evaluates in every turn
  std::vector<Wide>& exact = exact_values;
  exact.resize(size());
  table.resize(size());
  for (Index entry = 0; entry < size(); ++entry) {
    const auto [op, a, b] = instructions_[entry];
    const Wide value = op == Op::symbol   ? symbols[a]
                       : op == Op::number ? a + Wide{b} * kLargeUnit
                                          : apply(op, exact[a], exact[b]);
    exact[entry] = std::clamp(value, -kHighest<Wide>, kHighest<Wide>);
    using Limits = std::numeric_limits<Index>;
    table[entry] = static_cast<Index>(std::clamp<Wide>(value, Limits::min(), Limits::max()));
  }
}

Formulas::Wide Formulas::apply(Op op, Wide a, Wide b) {
  switch (op) {
    case Op::add:
      return a + b;
    case Op::mul:
      return product(a, b);
    case Op::min:
      return std::min(a, b);
    case Op::max:
      return std::max(a, b);
    case Op::floor_div:
      return floor_div(a, b);
    case Op::broadcast:
      return a == 1 ? b : a;
    default:
      return a > 0;
  }
}

}  // namespace opdock
