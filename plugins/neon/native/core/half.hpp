#pragma once

#include <cstdint>

namespace opdock {

/// The bits of a float16. Only micro-kernels compute with them.
enum class Half : std::uint16_t {};

}  // namespace opdock
