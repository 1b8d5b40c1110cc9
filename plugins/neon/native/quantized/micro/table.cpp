#include "quantized/micro/elementwise.hpp"
#include "quantized/micro/pool.hpp"
#include "quantized/micro/wide.hpp"

namespace opdock::OPDOCK_ISA {

constexpr QuantizedMicrokernels make_table() {
  QuantizedMicrokernels table{};
  table.lanes = kLanes;
  table.quantize = quantize;
  table.dequantize = dequantize;
  table.quantize_wide = quantize_wide;
  table.dequantize_wide = dequantize_wide;
  table.look_up = look_up_all;
  table.binary = quantized_binary;
  table.weighted_sum = weighted_sum;
  table.average_pool = average_pool;
  table.max_pool = max_pool;
  table.blend_rows = blend_and_quantize;
  return table;
}

constexpr QuantizedMicrokernels kQuantizedMicrokernels = make_table();

}  // namespace opdock::OPDOCK_ISA
