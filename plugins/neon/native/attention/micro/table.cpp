#include "attention/micro/attention.hpp"
#include "attention/micro/rotate.hpp"

namespace opdock::OPDOCK_ISA {

constexpr AttentionMicrokernels kAttentionMicrokernels = [] {
  AttentionMicrokernels table{};
  table.lanes = kLanes;
  table.tile_queries = kTileQueries;
  table.row_queries = kRowQueries;
  table.multiply_tile = multiply_query_tile;
  table.add_to_tile = add_to_tile;
  table.add_tiles = add_tiles;
  table.weigh_tile = weigh_tile;
  table.score_keys = score_keys;
  table.weigh_row = weigh_row;
  table.mix_values = mix_values;
  table.scale = scale;
  table.soft_cap = soft_cap;
  table.rotate = rotate;
  return table;
}();

}  // namespace opdock::OPDOCK_ISA
