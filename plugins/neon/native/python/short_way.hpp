// A whole small run in one call from Python: copy the arrays in, run, and copy the results out.
#pragma once

#include <functional>
#include <vector>

#include "python/buffers.hpp"

namespace opdock {

/// A Python function of a sequence of arrays. It gives a list of copies of `outputs`, or None,
/// without running, unless the arrays are contiguous and have the types and shapes of `inputs`.
py::object short_way(std::function<void()> run, const py::sequence& inputs,
                     const py::sequence& outputs);

}  // namespace opdock
