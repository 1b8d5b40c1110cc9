#include <type_traits>

#include "quantized/micro/elementwise.hpp"
#include "quantized/micro/pool.hpp"
#include "quantized/micro/product.hpp"
#include "quantized/micro/sliding.hpp"
#include "quantized/micro/stage.hpp"

namespace opdock::OPDOCK_ISA {

constexpr QuantizedMicrokernels make_table() {
  QuantizedMicrokernels table{};
  table.lanes = kLanes;
  table.panel_vectors = kIntegerPanelVectors;
  table.widest_panel_vectors = kWidestIntegerPanel;
  table.value_bytes = sizeof(Value);
  table.signed_values = std::is_same_v<Value, std::int8_t>;
  table.least_weight = kLeastWeight;
  table.takes_float_sums = Requantizer::kTakesFloatSums;
  table.word_values = kWordValues;
  table.lane_values = kLaneValues;
  table.depth_step = kDepthStep;

  table.stage = stage;
  table.stage_words = stage_words;
  table.widen_weights = widen_weights;
  table.sum_windows = sum_windows;
  table.dense = product<false>;
#if !defined(OPDOCK_ISA_NEON_BYTES)
  table.depthwise = product<true>;
#endif
  table.slide = kSlide;

  table.quantize = quantize;
  table.dequantize = dequantize;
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
