#include "core/shares.hpp"

#include <algorithm>
#include <utility>

#include "core/thread_pool.hpp"

namespace opdock {
namespace {

/// Little is worth a thread: to leave a step to one core is to move all its operands there.
constexpr double kCyclesPerShare = 500;
/// A smaller piece would save less than it costs to hand it over.
constexpr double kCyclesPerPiece = 8000;
/// What it costs to have every thread read all of the larger operand.
constexpr double kOtherAxisPenalty = 0.15;

/// An axis of a window, which is cut at multiples of `step`.
struct Cut {
  Range Window::* axis;
  Index step;

  Index units(const Window& window) const { return divide_up((window.*axis).size(), step); }

  Window piece(Window window, Index part, Index parts) const {
    window.*axis = (window.*axis).piece(part, parts, step);
    return window;
  }

  /// The units in the largest of so many parts.
  Index largest(const Window& window, Index parts) const { return divide_up(units(window), parts); }
};

/// Into how many parts to cut the axis that a kernel prefers, and the other one, for the largest
/// share to be smallest. Few rows of few panels need both axes to keep many threads busy.
std::pair<Index, Index> best_grid(const Window& window, Cut preferred, Cut other, Index threads) {
  std::pair<Index, Index> best;
  double least = 0;
  for (Index across = 1; across <= lesser(threads, other.units(window)); ++across) {
    const Index along = lesser(threads / across, preferred.units(window));
    const double penalty = kOtherAxisPenalty * (across - 1) / (threads - 1);
    const double cost =
        (1 + penalty) * preferred.largest(window, along) * other.largest(window, across);
    if (across == 1 || cost < least) {
      least = cost;
      best = {along, across};
    }
  }
  return best;
}

/// Halves what is left of `window` again and again.
Share halved(Window window, Cut cut, double cycles) {
  Share share;
  while (length(share) + 1 < kMostPieces && cut.units(window) > 1) {
    const Index units = cut.units(window), taken = divide_up(units, 2);
    cycles *= static_cast<double>(units - taken) / static_cast<double>(units);
    if (cycles < kCyclesPerPiece) break;
    Range& rest = window.*cut.axis;
    (share.emplace_back(window).*cut.axis).end = rest.begin + taken * cut.step;
    rest.begin += taken * cut.step;
  }
  share.push_back(window);
  return share;
}

}  // namespace

std::vector<Share> share_out(const Kernel& kernel, const Window& window, Index threads) {
  const Workload& workload = kernel.workload();
  const double most = static_cast<double>(useful_threads(threads));
  threads = static_cast<Index>(std::clamp(workload.cycles / kCyclesPerShare, 1.0, most));
  if (threads == 1) return {{window}};

  const Cut rows{&Window::rows, workload.row_step}, columns{&Window::columns, 1};
  auto [row_parts, column_parts] = workload.split_columns
                                       ? best_grid(window, columns, rows, threads)
                                       : best_grid(window, rows, columns, threads);
  if (workload.split_columns) std::swap(row_parts, column_parts);
  const Index parts = row_parts * column_parts;
  if (parts == 1) return {{window}};

  // Each piece of rows reads the share's weights again, and each piece of columns its input.
  const Index input_bytes = kernel.inputs().empty() ? 0 : kernel.inputs()[0].bytes();
  const bool weights_are_larger = workload.weight_bytes / column_parts > input_bytes / row_parts;
  const Cut within = row_parts == 1 || weights_are_larger ? columns : rows;
  std::vector<Share> shares;
  for (Index part = 0; part < parts; ++part) {
    const Window band = rows.piece(window, part / column_parts, row_parts);
    const Window cell = columns.piece(band, part % column_parts, column_parts);
    shares.push_back(halved(cell, within, workload.cycles / parts));
  }
  return shares;
}

}  // namespace opdock
