#include "float/micro/depthwise.hpp"
#include "float/micro/elementwise.hpp"
#include "float/micro/gemm.hpp"
#include "float/micro/normalize.hpp"
#include "float/micro/reduce.hpp"
#include "float/micro/resize.hpp"
#include "float/micro/thin_product.hpp"
#include "float/micro/winograd.hpp"

namespace opdock::OPDOCK_ISA {

const FloatMicrokernels kFloatMicrokernels = {
    kLanes,
    kPanelVectors,
    kWidestPanelVectors,
    kStrideDepth,
    kHasPairs,
    gemm,
    row_times_matrix,
    row_times_transposed,
    depthwise,
    winograd_is_even,
    winograd_input,
    winograd_output,
    pool,
    unary,
    binary,
    reduce_rows,
    reduce_run,
    softmax,
    log_softmax,
    layer_norm,
    blend_pixels,
    blend_rows,
};

}  // namespace opdock::OPDOCK_ISA
