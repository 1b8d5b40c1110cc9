#include "simd/intrinsics.hpp"

#if defined(OPDOCK_SIMD_AVX512)
#include "movement/micro/lines.hpp"
#else
#include "movement/micro/transpose.hpp"
#endif
#if !defined(OPDOCK_ISA_PORTABLE)
#include "movement/micro/shuffle.hpp"
#endif

namespace opdock::OPDOCK_ISA {

#if defined(OPDOCK_SIMD_AVX512)

MovementMicrokernels movement_table() {
  MovementMicrokernels table = avx2::kMovementMicrokernels;
  table.transposes_byte_lines = true;
  table.transpose = transpose_lines;
  table.regroup = regroup_lines;
  return table;
}

#else

constexpr MovementMicrokernels make_table() {
  MovementMicrokernels table{};
  table.vector_bytes = kVectorBytes;
  table.transpose = transpose;
  table.copy_run = copy_run;
  table.copy_rows = copy_rows;
#if !defined(OPDOCK_ISA_PORTABLE)
  table.regroup = regroup<>;
  table.shuffle_row = shuffle_row;
#endif
  return table;
}

constexpr MovementMicrokernels kMovementMicrokernels = make_table();

#endif

}  // namespace opdock::OPDOCK_ISA
