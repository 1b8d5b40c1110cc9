#include "packed/micro/rounded.hpp"
#include "packed/micro/unrounded.hpp"

namespace opdock::OPDOCK_ISA {

constexpr PackedMicrokernels kPackedMicrokernels = [] {
  PackedMicrokernels table{};
  table.tile_rows = kTileRows;
  table.tile_panels = kTilePanels;
  table.products_per_cycle = kProductsPerCycle;
  table.round_rows = round_rows;
  table.multiply_rounded = multiply_rounded;
  table.multiply_rounded_row = multiply_rounded_row;
  table.multiply_row = multiply_row;
  table.expand = expand;
  return table;
}();

}  // namespace opdock::OPDOCK_ISA
