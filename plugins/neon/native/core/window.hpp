#pragma once

#include "core/index.hpp"

namespace opdock {

/// The half-open interval [begin, end).
struct Range {
  Index begin = 0;
  Index end = 0;

  Index size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  bool contains(Range other) const {
    return begin <= other.begin && other.begin <= other.end && other.end <= end;
  }

  /// The smallest range that holds both.
  Range hull(Range other) const {
    if (empty()) return other;
    if (other.empty()) return *this;
    return {lesser(begin, other.begin), greater(end, other.end)};
  }

  /// One of `parts` nearly equal pieces, cut at multiples of `step`.
  Range piece(Index part, Index parts, Index step = 1) const {
    const Index steps = divide_up(size(), step);
    const auto cut = [&](Index at) { return lesser(begin + steps * at / parts * step, end); };
    return {cut(part), cut(part + 1)};
  }
};

/// A rectangle of a kernel's work. Each kernel says what its rows and columns count.
struct Window {
  Range rows;
  Range columns{0, 1};

  bool empty() const { return rows.empty() || columns.empty(); }
  double area() const { return static_cast<double>(rows.size()) * columns.size(); }
  bool contains(const Window& other) const {
    return rows.contains(other.rows) && columns.contains(other.columns);
  }
};

/// Calls `visit(piece)` for nearly equal pieces of `range` that are at most `limit` long.
template <class Visit>
void for_each_piece(Range range, Index limit, Visit visit) {
  if (range.size() <= limit) return visit(range);
  const Index parts = divide_up(range.size(), limit);
  for (Index part = 0; part < parts; ++part) visit(range.piece(part, parts));
}

}  // namespace opdock
