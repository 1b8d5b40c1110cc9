#include <type_traits>

#include "quantized_conv/micro/product.hpp"
#include "quantized_conv/micro/stage.hpp"
#if !defined(OPDOCK_ISA_AVX2_BYTES)
#include "quantized_conv/micro/sliding.hpp"
#include "quantized_conv/micro/winograd.hpp"
#endif

namespace opdock::OPDOCK_ISA {

#if defined(OPDOCK_ISA_NEON_BYTES)
constexpr double kProductTime = 0.57;
#elif defined(OPDOCK_ISA_AVX2_BYTES)
constexpr double kProductTime = 0.8;
#else
constexpr double kProductTime = sizeof(Value) == 2 ? 1 : 0.3;
#endif

constexpr QuantizedConvMicrokernels make_table() {
  QuantizedConvMicrokernels table{};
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
  table.product_time = kProductTime;

  table.stage = stage;
  table.sum_windows = sum_windows;
  table.dense = product<false>;
#if !defined(OPDOCK_ISA_AVX2_BYTES)
  table.stage_words = stage_words;
  table.widen_weights = widen_weights;
  table.zips_columns = kZipsColumns;
#if !defined(OPDOCK_ISA_NEON_BYTES)
  table.depthwise = product<true>;
#endif
  table.slide = kSlide;
  if constexpr (sizeof(Value) == 2) {
    table.winograd_input = winograd_input;
    table.winograd_output = winograd_output;
  }
#endif
  return table;
}

constexpr QuantizedConvMicrokernels kQuantizedConvMicrokernels = make_table();

}  // namespace opdock::OPDOCK_ISA
