#include "attention/micro/attention.hpp"
#include "attention/micro/rotate.hpp"

namespace opdock::OPDOCK_ISA {

const AttentionMicrokernels kAttentionMicrokernels = {
    kLanes,     kTileQueries, multiply_query_tile, add_to_tile, weigh_tile,
    score_keys, weigh_row,    mix_values,          soft_cap,    rotate,
};

}  // namespace opdock::OPDOCK_ISA
