#pragma once

#include "float/micro/depthwise.hpp"
#include "float/micro/elementwise.hpp"
#include "float/micro/gemm.hpp"
#include "float/micro/pool.hpp"

namespace opdock::OPDOCK_ISA {

/// A table with the entries that every precision has.
template <class Table>
constexpr Table basic_table() {
  Table table{};
  table.lanes = kLanes;
  table.panel_vectors = kPanelVectors;
  table.widest_panel_vectors = kWidestPanelVectors;
  table.stride_depth = kStrideDepth;
  table.has_pairs = kHasPairs;
  table.gemm = gemm;
  table.depthwise = depthwise;
#if defined(OPDOCK_SIMD_AVX512) || defined(OPDOCK_SIMD_NEON)
  table.depthwise_two_rows = depthwise_two_rows<>;
#endif
  table.pool = pool;
  table.binary = binary;
  return table;
}

}  // namespace opdock::OPDOCK_ISA
