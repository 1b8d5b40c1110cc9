#include "core/shares.hpp"

#include <algorithm>

#include "core/thread_pool.hpp"

namespace opdock {
namespace {

/// Little is worth a thread: to leave a step to one core is to move all its operands there.
constexpr double kCyclesPerShare = 500;
/// A smaller piece would save less than it costs to hand it over.
constexpr double kCyclesPerPiece = 8000;

/// An axis of a window, which is cut at multiples of `step`.
struct Cut {
  Range Window::* axis;
  Index step;

  Index units(const Window& window) const { return divide_up((window.*axis).size(), step); }

  Window piece(Window window, Index part, Index parts) const {
    window.*axis = (window.*axis).piece(part, parts, step);
    return window;
  }

  /// The share of the time that `parts` threads are busy.
  double balance(const Window& window, Index parts) const {
    return static_cast<double>(units(window)) / static_cast<double>(round_up(units(window), parts));
  }
};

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
  Index parts = static_cast<Index>(std::clamp(workload.cycles / kCyclesPerShare, 1.0, most));
  if (parts == 1) return {{window}};

  // The kernel's own choice of axis stands unless the other one divides much more evenly.
  constexpr double kPreference = 1.15;
  const Cut rows{&Window::rows, workload.row_step}, columns{&Window::columns, 1};
  const double bias = workload.split_columns ? kPreference : 1 / kPreference;
  const bool by_columns = columns.balance(window, parts) * bias > rows.balance(window, parts);
  const Cut between = by_columns ? columns : rows;
  parts = lesser(parts, between.units(window));
  if (parts == 1) return {{window}};

  // Each piece of rows reads the weights again, and each piece of columns the input.
  const Index input_bytes = kernel.inputs().empty() ? 0 : kernel.inputs()[0].bytes();
  const bool weights_are_larger = workload.weight_bytes * parts > input_bytes;
  const Cut within = by_columns || weights_are_larger ? columns : rows;
  std::vector<Share> shares;
  for (Index part = 0; part < parts; ++part) {
    shares.push_back(halved(between.piece(window, part, parts), within, workload.cycles / parts));
  }
  return shares;
}

}  // namespace opdock
