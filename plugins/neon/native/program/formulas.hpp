#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "core/index.hpp"

namespace opdock {

/// Open sizes, as `opdock.sizes.Formulas` lists them: a table in which each entry is a symbol, a
/// number, or a function of two earlier entries.
///
/// A model may give the largest integer for "to the end", and a formula is a sum of products. So a
/// term may be far beyond an Index and still cancel, as in `end + c * n - c * end`, which picks `n`
/// where `c` is 1. Formulas are therefore evaluated at twice the width. Only the table saturates.
class Formulas {
 public:
  /// The number of the instruction ("number", a, b) is `a + b * kLargeUnit`.
  static constexpr Index kLargeUnit = std::numeric_limits<Index>::max() / 2 + 1;

  /// Throws std::invalid_argument for an unknown name, or an entry that does not come earlier.
  void append(const std::string& name, Index a, Index b);

  Index size() const { return length(instructions_); }

  void evaluate(const std::vector<Index>& symbols, std::vector<Index>& table) const;

 private:
#ifdef __SIZEOF_INT128__
  __extension__ using Wide = __int128;
#else
  using Wide = std::int64_t;
#endif
  enum class Op { symbol, number, add, mul, min, max, floor_div, broadcast, is_positive };
  struct Instruction {
    Op op;
    Index a;
    Index b;
  };

  static Wide apply(Op op, Wide a, Wide b);

  std::vector<Instruction> instructions_;
  Index symbol_count_ = 0;
};

}  // namespace opdock
