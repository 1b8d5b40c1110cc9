#include "float/micro/basic_table.hpp"
#include "half/microkernels.hpp"

namespace opdock::OPDOCK_ISA {
namespace {

OPDOCK_FLATTEN void narrow(const float* input, Index count, Half* output) {
  in_vectors(count, [&](Index at, Index lanes) {
    float values[kLanes] = {};
    __builtin_memcpy(values, input + at, bytes_of<float>(lanes));
    store_up_to(output + at, narrowed({vld1q_f32(values), vld1q_f32(values + 4)}), lanes);
  });
}

OPDOCK_FLATTEN void widen(const Half* input, Index count, float* output) {
  in_vectors(count, [&](Index at, Index lanes) {
    const WideFloats values = widened(load_up_to(input + at, lanes));
    __builtin_memcpy(output + at, &values, bytes_of<float>(lanes));
  });
}

}  // namespace

constexpr HalfMicrokernels kHalfMicrokernels = [] {
  auto table = basic_table<HalfMicrokernels>();
  table.narrow = narrow;
  table.widen = widen;
  return table;
}();

}  // namespace opdock::OPDOCK_ISA
