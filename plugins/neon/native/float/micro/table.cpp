#include "float/micro/basic_table.hpp"
#include "float/micro/normalize.hpp"
#include "float/micro/reduce.hpp"
#include "float/micro/resize.hpp"
#include "float/micro/scale_shift.hpp"
#include "float/micro/thin_product.hpp"
#include "float/micro/unary.hpp"
#include "float/micro/winograd.hpp"

namespace opdock::OPDOCK_ISA {

constexpr FloatMicrokernels kFloatMicrokernels = [] {
  auto table = basic_table<FloatMicrokernels>();
  table.row_times_matrix = row_times_matrix;
  table.row_times_transposed = row_times_transposed;
  table.winograd_is_even = winograd_is_even;
  table.winograd_input = winograd_input;
  table.winograd_filters = winograd_filters;
  table.winograd_output = winograd_output;
  table.unary = unary;
  table.scale_shift = scale_shift;
  table.reduce_rows = reduce_rows;
  table.reduce_run = reduce_run;
  table.softmax = softmax;
  table.log_softmax = log_softmax;
  table.log_softmax_columns = log_softmax_columns;
  table.layer_norm = layer_norm;
  table.blend_pixels = blend_pixels;
  table.blend_rows = blend_rows;
  return table;
}();

}  // namespace opdock::OPDOCK_ISA
