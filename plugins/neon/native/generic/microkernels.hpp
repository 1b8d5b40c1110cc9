// The few generic loops that are worth compiling for each instruction set.
#pragma once

#include <cstdint>

#include "core/index.hpp"

namespace opdock {

/// The `run` of an ElementLoop, which never fails.
using ElementFunction = const char* (*)(const void* const* inputs, Index count, void* output);

/// [rows, depth] times [depth, columns].
struct PlainProduct {
  const void* a;
  const void* b;
  void* output;
  Index rows;
  Index depth;
  Index columns;
};

/// `count` columns of `length` rows, from the row at `first` on, `stride` apart in either
/// direction.
struct ColumnSearch {
  const float* first;
  std::int32_t length;
  Index stride;
  Index count;
  bool seeks_least;
};

struct GenericMicrokernels {
  ElementFunction widen_halves;
  ElementFunction narrow_to_halves;
  /// From float32: see `scalars::cast`.
  ElementFunction cast_to_int8;
  ElementFunction cast_to_uint8;
  ElementFunction cast_to_int32;
  /// These four are on float32.
  ElementFunction atan2;
  ElementFunction power;
  ElementFunction truncated_remainder;
  ElementFunction floored_remainder;
  /// Writes the steps to each column's first extreme. A NaN neither beats nor is beaten.
  void (*find_extremes)(const ColumnSearch&, std::int64_t* output);
  void (*multiply_float64)(const PlainProduct&);
  void (*multiply_int32)(const PlainProduct&);
  void (*multiply_int64)(const PlainProduct&);
};

// clang-format off
namespace portable { extern const GenericMicrokernels kGenericMicrokernels; }
namespace neon { extern const GenericMicrokernels kGenericMicrokernels; }
namespace avx2 { extern const GenericMicrokernels kGenericMicrokernels; }
namespace avx512 { extern const GenericMicrokernels kGenericMicrokernels; }
// clang-format on

const GenericMicrokernels& generic_microkernels();

}  // namespace opdock
