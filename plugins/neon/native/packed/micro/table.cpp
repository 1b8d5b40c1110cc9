#include "packed/micro/rounded.hpp"
#include "packed/micro/unrounded.hpp"

namespace opdock::OPDOCK_ISA {

const PackedMicrokernels kPackedMicrokernels = {
    kTileRows, kProductsPerCycle, round_rows, multiply_rounded, multiply_rounded_row, multiply_row,
    expand,    widen_halves,
};

}  // namespace opdock::OPDOCK_ISA
