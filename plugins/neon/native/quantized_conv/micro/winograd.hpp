// The transforms of Winograd's F(4x4, 3x3) in integers. See quantized_conv/winograd.hpp.
#pragma once

#include "float/micro/winograd_input.hpp"
#include "quantized_conv/micro/tile.hpp"

namespace opdock::OPDOCK_ISA {

using UnsignedShorts = std::uint16_t __attribute__((vector_size(kVectorBytes)));

/// With nodes 0, ±1, ±2 and infinity.
OPDOCK_INLINE void to_points(const UnsignedShorts (&d)[kWinogradSpan],
                             UnsignedShorts (&points)[kWinogradSpan]) {
  const UnsignedShorts even_one = d[4] - (d[2] << 2), odd_one = d[3] - (d[1] << 2);
  const UnsignedShorts even_two = d[4] - d[2], odd_two = (d[3] - d[1]) << 1;
  points[0] = ((d[0] - d[2]) << 2) + even_two;
  points[1] = even_one + odd_one;
  points[2] = even_one - odd_one;
  points[3] = even_two + odd_two;
  points[4] = even_two - odd_two;
  points[5] = d[5] - d[3] - (odd_two << 1);
}

/// 24 times each output. The last point's weights lack a factor of four, which they have no room
/// for.
OPDOCK_INLINE void from_points(const Unsigned (&m)[kWinogradSpan],
                               Unsigned (&outputs)[kWinogradTile]) {
  const Unsigned even_one = m[1] + m[2], odd_one = m[1] - m[2];
  const Unsigned even_two = m[3] + m[4], odd_two = (m[3] - m[4]) << 1;
  outputs[0] = m[0] + even_one + even_two;
  outputs[1] = odd_one + odd_two;
  outputs[2] = even_one + (even_two << 2);
  outputs[3] = odd_one + ((odd_two + m[5]) << 2);
}

OPDOCK_FLATTEN inline void winograd_input(const WinogradValues& arguments, std::uint8_t* points) {
  const WinogradValues tile = arguments;
  for (Index at = 0; at < tile.pixel_bytes; at += kVectorBytes) {
    tile_to_points<UnsignedShorts, to_points>(tile.data + at, tile.row_bytes, tile.pixel_bytes,
                                              points + at, tile.point_bytes);
  }
}

OPDOCK_FLATTEN inline void winograd_output(const WinogradProducts& arguments,
                                           const ProductOutput& output) {
  constexpr int kVectors = WinogradProducts::kChannelStep / kLanes;
  // The sums come 576 = 9 * 64 times too large, and modulo 2^32, where nine has an inverse.
  constexpr std::uint32_t kInverseOfNine = 0x38e38e39;
  const WinogradProducts tile = arguments;
  PanelWork work(output);
  for (Index first = 0; first < tile.channels; first += kVectors * kLanes) {
    Unsigned columns[kVectors][kWinogradSpan][kWinogradTile], points[kWinogradSpan];
    for (int vector = 0; vector < kVectors; ++vector) {
      const std::uint8_t* sums = tile.data + bytes_of<std::int32_t>(first + vector * kLanes);
      for (auto& column : columns[vector]) {
        load_points(sums, tile.point_bytes, points);
        from_points(points, column);
        sums += kWinogradSpan * tile.point_bytes;
      }
    }
    work.output.multipliers = output.multipliers + first;
    work.channels = lesser(tile.channels - first, kVectors * kLanes);
    for (Index y = tile.first_row; y < kWinogradTile; ++y) {
      IntegerTile<kWinogradTile, kVectors> row;
      OPDOCK_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        Unsigned results[kWinogradTile];
        OPDOCK_UNROLL
        for (Index x = 0; x < kWinogradSpan; ++x) points[x] = columns[vector][x][y];
        from_points(points, results);
        const Ints start = load_sums(output.starts + first + vector * kLanes);
        OPDOCK_UNROLL
        for (Index x = 0; x < kWinogradTile; ++x) {
          row.sums[x][vector] = wrapping_add(Ints(results[x] * kInverseOfNine) >> 6, start);
        }
      }
      work.target = output.data + y * tile.output_row_bytes + first;
      row.store_bytes(work, output.bounds);
    }
  }
}

}  // namespace opdock::OPDOCK_ISA
