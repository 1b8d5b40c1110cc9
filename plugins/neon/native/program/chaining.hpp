#pragma once

#include "program/arrangement.hpp"

namespace opdock {

/// Whether a kernel's output is one that a chain might keep in the cache.
bool could_feed_a_chain(const Program& program, const Kernel& kernel);

/// Puts chains in the place of steps that gain by running together, adds their works, and gives
/// those chains. `table` has the values of the program's formulas.
std::vector<std::unique_ptr<Step>> form_chains(const Program& program,
                                               const std::vector<Index>& table,
                                               std::vector<const Step*>& steps, Works& works);

}  // namespace opdock
