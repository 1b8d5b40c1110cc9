// The transforms of Winograd's F(4x4, 3x3). See float/winograd.hpp.
#pragma once

#include "float/micro/epilogue.hpp"
#include "float/micro/reduce.hpp"
#include "float/micro/winograd_input.hpp"

namespace opdock::OPDOCK_ISA {

using Points = Floats[kWinogradSpan];

/// With nodes 0, ±a, ±b and infinity, where ab = 1: for each node, the product of (x - other node)
/// over the others, with the six values in place of the powers of x.
OPDOCK_INLINE void to_points(const Points& d, Points& points) {
  constexpr float a = kWinogradNode, b = 1 / a;
  const auto pair = [&](float node, float other, Floats& plus, Floats& minus) {
    const Floats even = multiply_add(d[2], splat(-other * other), d[4]);
    const Floats odd = multiply_add(d[1], splat(-other * other), d[3]);
    plus = multiply_add(odd, splat(node), even);
    minus = multiply_add(odd, splat(-node), even);
  };
  points[0] = multiply_add(d[2], splat(-a * a - b * b), d[0] + d[4]);
  pair(a, b, points[1], points[2]);
  pair(b, a, points[3], points[4]);
  points[5] = multiply_add(d[3], splat(-a * a - b * b), d[1] + d[5]);
}

/// Output i is the sum of node^i times the node's point.
OPDOCK_INLINE void from_points(const Points& m, Floats (&outputs)[kWinogradTile]) {
  constexpr float a = kWinogradNode, b = 1 / a;
  const Floats even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4], odd_b = m[3] - m[4];
  outputs[0] = m[0] + even_a + even_b;
  outputs[1] = multiply_add(odd_a, splat(a), odd_b * b);
  outputs[2] = multiply_add(even_a, splat(a * a), even_b * (b * b));
  outputs[3] = multiply_add(odd_a, splat(a * a * a), multiply_add(odd_b, splat(b * b * b), m[5]));
}

/// Three taps as a polynomial, at each node, over the product of that node's distances.
OPDOCK_INLINE void at_nodes(Floats g0, Floats g1, Floats g2, Points& points) {
  constexpr float a = kWinogradNode, b = 1 / a;
  const auto pair = [&](float node, float other, Floats& plus, Floats& minus) {
    const float scale = 1 / (2 * node * node * (node * node - other * other));
    const Floats even = multiply_add(g2, splat(scale * node * node), g0 * scale);
    plus = multiply_add(g1, splat(scale * node), even);
    minus = multiply_add(g1, splat(-scale * node), even);
  };
  points[0] = g0;
  pair(a, b, points[1], points[2]);
  pair(b, a, points[3], points[4]);
  points[5] = g2;
}

OPDOCK_FLATTEN inline void winograd_filters(const float* taps, Index tap_stride, Index count,
                                            float* output, Index point_stride) {
  for (Index next = 0; next < count; next += kLanes) {
    const Index at = lesser(next, count - kLanes);
    Points rows[3], points;
    OPDOCK_UNROLL
    for (int y = 0; y < 3; ++y) {
      const float* row = taps + 3 * y * tap_stride + at;
      at_nodes(load(row), load(row + tap_stride), load(row + 2 * tap_stride), rows[y]);
    }
    float* target = output + at;
    OPDOCK_UNROLL
    for (int x = 0; x < kWinogradSpan; ++x) {
      at_nodes(rows[0][x], rows[1][x], rows[2][x], points);
      OPDOCK_UNROLL
      for (const Floats& point : points) {
        store(target, point);
        target = stepped(target, point_stride);
      }
    }
  }
}

/// The sum of the squares of `Side` by `Side` pixels, each channel's times its gain.
template <int Side>
OPDOCK_INLINE float energy(const WinogradPixels& pixels, const float* gains, Index top,
                           Index left) {
  const Index channels = pixels.channels;
  const float* corner = pixels.data + top * pixels.row_stride + left * channels;
  Floats total = splat(0);
  for (Index next = 0; next < channels; next += kLanes) {
    const Index channel = lesser(next, channels - kLanes);
    Floats squares[Side] = {};
    OPDOCK_UNROLL
    for (int y = 0; y < Side; ++y) {
      OPDOCK_UNROLL
      for (int x = 0; x < Side; ++x) {
        const Floats value = load(corner + y * pixels.row_stride + x * channels + channel);
        squares[x] = multiply_add(value, value, squares[x]);
      }
    }
    OPDOCK_UNROLL
    for (int x = 1; x < Side; ++x) squares[0] += squares[x];
    total = multiply_add(squares[0], load(gains + channel), total);
  }
  return fold_lanes<Sum>(total, std::make_integer_sequence<int, kLanes>{})[0];
}

OPDOCK_FLATTEN inline bool winograd_is_even(const WinogradPixels& pixels, const float* gains,
                                            float least_share) {
  // Below this, squares that were flushed to zero could matter.
  constexpr float kLeastEnergy = 0x1p-100f;
  const float least = least_share * energy<kWinogradSpan>(pixels, gains, 0, 0);
  if (!(least > kLeastEnergy && least < kInfinity)) return false;
  // Four neighbouring windows have 2x2 pixels in common, which are nearly always enough.
  for (Index top = 0; top < pixels.height; top += 2) {
    for (Index left = 0; left < pixels.width; left += 2) {
      if (energy<2>(pixels, gains, top + 1, left + 1) >= least) continue;
      for (Index y = top; y < lesser(top + 2, pixels.height); ++y) {
        for (Index x = left; x < lesser(left + 2, pixels.width); ++x) {
          if (energy<3>(pixels, gains, y, x) < least) return false;
        }
      }
    }
  }
  return true;
}

OPDOCK_FLATTEN inline void winograd_input(const WinogradPixels& pixels, float* output) {
  const float* input = pixels.data;
  const Index row_stride = pixels.row_stride, channels = pixels.channels;
  for (Index next = 0; next < channels; next += kLanes) {
    const Index channel = lesser(next, channels - kLanes);
    tile_to_points<Floats, to_points>(input + channel, row_stride, channels, output + channel,
                                      channels);
  }
}

OPDOCK_FLATTEN inline bool winograd_output(const WinogradSums& sums, const FloatOutput& output) {
  Floats witness = splat(0);
  for (Index next = sums.first_channel; next < sums.end_channel; next += kLanes) {
    const Index channel = lesser(next, sums.end_channel - kLanes);
    Floats columns[kWinogradSpan][kWinogradTile], results[kWinogradTile];
    Points points;
    for (Index x = 0; x < kWinogradSpan; ++x) {
      load_points(sums.data + x * kWinogradSpan * sums.point_stride + channel, sums.point_stride,
                  points);
      from_points(points, columns[x]);
    }
    for (Index y = 0; y < sums.height; ++y) {
      OPDOCK_UNROLL
      for (Index x = 0; x < kWinogradSpan; ++x) points[x] = columns[x][y];
      from_points(points, results);
      witness += results[0] + results[kWinogradTile - 1];  // between them they hold every point
      Tile<kWinogradTile, 1> row;
      row.start(output.bias + channel);
      row.for_each([&](Floats& sum, int x, int) { sum += results[x]; });
      row.finish(output, y * sums.output_width, sums.width, channel, kLanes);
    }
  }
  return !any(witness - witness != 0);
}

}  // namespace opdock::OPDOCK_ISA
