#pragma once

#include "program/launch.hpp"

namespace opdock {

/// Puts chains in the place of launches that gain by running together, and gives those chains.
/// `table` has the values of the program's formulas.
std::vector<std::shared_ptr<const Launch>> form_chains(const Program& program,
                                                       const std::vector<Index>& table,
                                                       Launches& launches);

}  // namespace opdock
