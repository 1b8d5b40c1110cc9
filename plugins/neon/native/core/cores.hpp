// What Linux tells of the processor's cores.
#pragma once

#include <string>
#include <vector>

#include "core/index.hpp"

namespace opdock {

struct Cores {
  /// Where some cores have under half the speed of others, as on big.LITTLE, the numbers of the
  /// rest. A piece of work that a slow core has taken would keep them all waiting. Else empty.
  std::vector<int> fast;
  /// A fast core's share of its second-level cache, or zero if that is not told.
  Index cache_bytes = 0;
};

/// Describes the cores `allowed`, from a folder like /sys/devices/system/cpu.
Cores read_cores(const std::string& folder, const std::vector<int>& allowed);

/// The cores that the process was allowed when it first asked.
const Cores& usable_cores();

/// The size of a core's second-level cache, or a common one if the system does not tell.
Index core_cache_bytes();

}  // namespace opdock
