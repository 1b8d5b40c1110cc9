#pragma once

#include <string>
#include <vector>

#include "core/index.hpp"

namespace opdock {

/// Open sizes, as `opdock.sizes.Formulas` lists them: a table in which each entry is a symbol, a
/// number, or a function of two earlier entries.
class Formulas {
 public:
  /// Throws std::invalid_argument for an unknown name, or an entry that does not come earlier.
  void append(const std::string& name, Index a, Index b);

  Index size() const { return length(instructions_); }

  /// Sums and products saturate, since a model may give the largest integer for "to the end".
  void evaluate(const std::vector<Index>& symbols, std::vector<Index>& table) const;

 private:
  enum class Op { symbol, number, add, mul, min, max, floor_div, broadcast, is_positive };
  struct Instruction {
    Op op;
    Index a;
    Index b;
  };

  static Index apply(Op op, Index a, Index b);

  std::vector<Instruction> instructions_;
  Index symbol_count_ = 0;
};

}  // namespace opdock
