// Conversions, tables, and functions of two quantized tensors.
#pragma once

#include "float/micro/elementwise.hpp"
#include "quantized/micro/codec.hpp"
#include "simd/dot.hpp"

namespace opdock::OPDOCK_ISA {

OPDOCK_FLATTEN inline void quantize(const float* input, Index size, const Encoding& to,
                                    std::uint8_t* output) {
  const Encoding encoding = to;
  for_each_vector(size, [&](Index at, Index count) {
    const Bytes bytes = encode(encoding, [&](int part) {
      const Floats steps = load_part(input + at, part, count) / encoding.scale;
      return steps == steps ? steps : Floats{};
    });
    store_up_to(output + at, after_narrow(bytes), count);
  });
}

OPDOCK_FLATTEN inline void dequantize(const std::uint8_t* input, Index size, const Encoding& from,
                                      float* output) {
  const Encoding encoding = from;
  for_each_vector(size, [&](Index at, Index count) {
    const Reals reals = decode(before_zip(load_up_to(input + at, count)), encoding);
    OPDOCK_UNROLL
    for (int part = 0; part < 4; ++part) {
      const Index first = part * kLanes;
      if (count > first) store_up_to(output + at + first, reals.parts[part], count - first);
    }
  });
}

OPDOCK_FLATTEN inline void look_up_all(const std::uint8_t* __restrict table,
                                       const std::uint8_t* input, Index size,
                                       std::uint8_t* __restrict output) {
  for_each_vector(size, [&](Index at, Index count) {
    store_up_to(output + at, look_up(table, load_up_to(input + at, count)), count);
  });
}

/// Stores `combine(a, b)` for each vector of the runs.
template <class Combine>
OPDOCK_FLATTEN void combine_runs(const BinaryRuns<std::uint8_t> runs, std::uint8_t* output,
                                 const Combine combine) {
  for (Index row = 0; row < runs.rows; ++row, output += runs.count) {
    for_each_vector(runs.count, [&](Index at, Index count) {
      const auto fetch = [&](const BinaryRuns<std::uint8_t>::Operand& operand) {
        const std::uint8_t* run = operand.data + row * operand.row_stride;
        return operand.repeats ? Bytes{} + *run : load_up_to(run + at, count);
      };
      store_up_to(output + at, combine(fetch(runs.a), fetch(runs.b)), count);
    });
  }
}

inline void quantized_binary(BinaryOp op, const BinaryRuns<std::uint8_t>& runs,
                             const BinaryEncodings& encodings, std::uint8_t* output) {
  const float reciprocal = 1 / encodings.output.scale;
  with_binary_op(op, [&](auto combine) {
    combine_runs(runs, output, [=](Bytes first, Bytes second) {
      const Reals a = decode(first, encodings.a), b = decode(second, encodings.b);
      return encode(encodings.output,
                    [&](int part) { return combine(a.parts[part], b.parts[part]) * reciprocal; });
    });
  });
}

#if defined(OPDOCK_SIMD_NEON)
/// Signed bytes that are widened to eight times their value leave the sum's bits from the 13th on
/// in the upper half of a lane, which one instruction takes while it adds the start.
struct SignedSum {
  static constexpr int kGain = 3;
  /// With a greater shift, eight times the start could overflow.
  static constexpr int kMostShift = 19;

  static bool suits(const WeightedSum& sum, const BinaryEncodings& encodings) {
    return (encodings.a.flip & encodings.b.flip & encodings.output.flip) != 0 &&
           sum.shift <= kMostShift;
  }

  SignedSum(const WeightedSum& sum, const Encoding& output)
      : weights{sum.a_weight, sum.b_weight},
        start(Ints{} +
              (sum.start + 128 * (sum.a_weight + sum.b_weight - (1 << sum.shift))) * (1 << kGain)),
        shift(vdupq_n_s16(16 - kGain - sum.shift)),
        low(int8x16_t(splat_word(output.low ^ output.flip))),
        high(int8x16_t(splat_word(output.high ^ output.flip))) {}

  OPDOCK_INLINE Bytes operator()(Bytes first, Bytes second) const {
    const auto a = int8x16_t(first), b = int8x16_t(second);
    const int16x8_t front =
        steps(vshll_n_s8(vget_low_s8(a), kGain), vshll_n_s8(vget_low_s8(b), kGain));
    const int16x8_t back = steps(vshll_high_n_s8(a, kGain), vshll_high_n_s8(b, kGain));
    return Bytes(vminq_s8(vmaxq_s8(vqmovn_high_s16(vqmovn_s16(front), back), low), high));
  }

  OPDOCK_INLINE int16x8_t steps(int16x8_t a, int16x8_t b) const {
    const Ints front =
        vmlal_lane_s16(vmull_lane_s16(vget_low_s16(a), weights, 0), vget_low_s16(b), weights, 1);
    const Ints back = vmlal_high_lane_s16(vmull_high_lane_s16(a, weights, 0), b, weights, 1);
    return vshlq_s16(vaddhn_high_s32(vaddhn_s32(front, start), back, start), shift);
  }

  int16x4_t weights;
  Ints start;
  int16x8_t shift;
  int8x16_t low;
  int8x16_t high;
};
#endif

inline void weighted_sum(const BinaryRuns<std::uint8_t>& runs, const WeightedSum& sum,
                         const BinaryEncodings& encodings, std::uint8_t* output) {
#if defined(OPDOCK_SIMD_NEON)
  if (SignedSum::suits(sum, encodings)) {
    return combine_runs(runs, output, SignedSum(sum, encodings.output));
  }
#endif
  const Ints start = Ints{} + sum.start;
  const int shift = sum.shift;
  combine_runs(runs, output, [=](Bytes a, Bytes b) {
    Quad steps = weighted_pairs(a ^ splat_word(encodings.a.flip), sum.a_weight,
                                b ^ splat_word(encodings.b.flip), sum.b_weight, start);
    OPDOCK_UNROLL
    for (int part = 0; part < 4; ++part) steps.parts[part] >>= shift;
    return stored(narrow(steps), encodings.output);
  });
}

OPDOCK_FLATTEN inline void blend_and_quantize(const float* first, const float* second, float weight,
                                              Index size, const Encoding& to,
                                              std::uint8_t* output) {
  const Encoding encoding = to;
  const float first_share = (1 - weight) / encoding.scale, second_share = weight / encoding.scale;
  for_each_vector(size, [&](Index at, Index count) {
    const Bytes bytes = encode(encoding, [&](int part) {
      return multiply_add(load_part(first + at, part, count), splat(first_share),
                          load_part(second + at, part, count) * second_share);
    });
    store_up_to(output + at, after_narrow(bytes), count);
  });
}

}  // namespace opdock::OPDOCK_ISA
