#pragma once

#include "core/shares.hpp"
#include "program/program.hpp"

namespace opdock {

/// A step at one shape, or a chain of steps: its work and its tensors. It never changes.
struct Launch {
  Work work;
  std::vector<Share> shares;
  std::shared_ptr<const Step> step;
};

using Launches = std::vector<const Launch*>;

}  // namespace opdock
