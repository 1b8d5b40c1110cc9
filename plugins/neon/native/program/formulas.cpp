#include "program/formulas.hpp"

#include <algorithm>
#include <limits>
#include <stdexcept>

namespace opdock {
namespace {

constexpr Index kHighest = std::numeric_limits<Index>::max();
constexpr Index kLowest = -kHighest;
constexpr Index kMostSymbols = Index{1} << 20;

Index floor_div(Index a, Index b) {
  if (b == 0) return 0;
  a = greater(a, kLowest);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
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
  table.resize(size());
  for (Index entry = 0; entry < size(); ++entry) {
    const auto [op, a, b] = instructions_[entry];
    if (op == Op::symbol || op == Op::number) {
      table[entry] = op == Op::symbol ? symbols[a] : a;
    } else {
      table[entry] = apply(op, table[a], table[b]);
    }
  }
}

Index Formulas::apply(Op op, Index a, Index b) {
  Index result = 0;
  switch (op) {
    case Op::add:
      return __builtin_add_overflow(a, b, &result) ? (a < 0 ? kLowest : kHighest) : result;
    case Op::mul:
      if (!__builtin_mul_overflow(a, b, &result)) return result;
      return (a < 0) != (b < 0) ? kLowest : kHighest;
    case Op::min:
      return lesser(a, b);
    case Op::max:
      return greater(a, b);
    case Op::floor_div:
      return floor_div(a, b);
    case Op::broadcast:
      return a == 1 ? b : a;
    default:
      return a > 0;
  }
}

}  // namespace opdock
