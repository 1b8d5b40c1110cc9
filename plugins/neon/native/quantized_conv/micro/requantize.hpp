// From the 32-bit sums of a convolution to the bytes of its output: sum * multiplier + zero point
// in float32, rounded to even and clamped. `scale` does the arithmetic, and `pack` the rest.
#pragma once

#include "quantized/micro/codec.hpp"
#include "quantized_conv/microkernels.hpp"

#if defined(OPDOCK_SIMD_NEON)
#include "simd/in_order_neon.hpp"
#endif

namespace opdock::OPDOCK_ISA {

#if defined(OPDOCK_SIMD_NEON)

OPDOCK_INLINE Ints load_sums(const void* source) { return in_order::load(source); }

// Arm's cores convert and saturate on one pipe and at half speed, and a layer of few input channels
// would spend longer on that than on its products. So both conversions go through 1.5 * 2^23, a
// float whose last bit is worth exactly one:
//
// - To float. The sum starts from the bits of that number, so as a float it is that number plus the
//   sum, and a subtraction finishes the conversion. This needs `SumBounds::are_floats`.
// - To integer. The multiply-add adds that number too, which rounds the result. The lower 16 bits
// of
//   the float are then the integer, and a plain shuffle picks them out. Without
//   `SumBounds::fit_16_bits`, the float is clamped first.
class Requantizer {
 public:
  static constexpr bool kTakesFloatSums = true;

  OPDOCK_INLINE explicit Requantizer(const Encoding& encoding)
      : addend_(splat(kOffset + (encoding.zero_point - 128))),
        least_(splat_word(encoding.low ^ kSigned)),
        greatest_(splat_word(encoding.high ^ kSigned)),
        flips_(splat_word(encoding.flip ^ kSigned)),
        adjusts_(clamps(encoding) || encoding.flip != kSigned) {}

  /// Sum i takes vector `i % Vectors` of the multipliers.
  template <int Vectors, int Count>
  OPDOCK_INLINE void scale(Ints (&sums)[Count], const float* multipliers, SumBounds bounds) const {
    if (OPDOCK_LIKELY(bounds.are_floats)) {
      apply<in_order::fsub>(sums, &offset_);
    } else {
      OPDOCK_UNROLL
      for (Ints& sum : sums) in_order::scvtf(sum);
    }
    Ints factors[Vectors], results[Count];
    OPDOCK_UNROLL
    for (int at = 0; at < Vectors; ++at) factors[at] = in_order::load(multipliers + at * kLanes);
    // `fmla` overwrites its addend, so each one needs a copy, a few instructions ahead.
    constexpr int kAhead = 3;
    OPDOCK_UNROLL
    for (int next = 0; next < Count + kAhead; ++next) {
      if (next < Count) results[next] = in_order::load(&addend_);
      if (const int at = next - kAhead; at >= 0) {
        in_order::fmla(results[at], sums[at], factors[at % Vectors]);
        sums[at] = results[at];
      }
    }
    if (OPDOCK_LIKELY(bounds.fit_16_bits)) return;
    apply<in_order::fmax>(sums, &low_);
    apply<in_order::fmin>(sums, &high_);
  }

  /// The bytes as they are stored, in the order of `narrow`.
  template <int Count>
  OPDOCK_INLINE void pack(const Quad (&quads)[Count], Bytes (&bytes)[Count]) const {
    Ints fronts[Count], backs[Count];
    OPDOCK_UNROLL
    for (int at = 0; at < Count; ++at) {
      fronts[at] = in_order::uzp1(quads[at].parts[0], quads[at].parts[1]);
    }
    OPDOCK_UNROLL
    for (int at = 0; at < Count; ++at) {
      backs[at] = in_order::uzp1(quads[at].parts[2], quads[at].parts[3]);
    }
    OPDOCK_UNROLL
    for (Ints& front : fronts) in_order::sqxtn(front);
    OPDOCK_UNROLL
    for (int at = 0; at < Count; ++at) in_order::sqxtn2(fronts[at], backs[at]);
    if (!OPDOCK_LIKELY(!adjusts_)) {
      apply<in_order::smax>(fronts, &least_);
      apply<in_order::smin>(fronts, &greatest_);
      apply<in_order::eor>(fronts, &flips_);
    }
    OPDOCK_UNROLL
    for (int at = 0; at < Count; ++at) bytes[at] = Bytes(fronts[at]);
  }

 private:
  static constexpr float kOffset = 0x1.8p23f;
  static constexpr std::uint32_t kSigned = 0x80808080;

  template <void (&Instruction)(Ints&, Ints), int Count>
  static OPDOCK_INLINE void apply(Ints (&vectors)[Count], const void* constant) {
    const Ints operand = in_order::load(constant);
    OPDOCK_UNROLL
    for (Ints& vector : vectors) Instruction(vector, operand);
  }

  Floats offset_ = splat(kOffset);
  Floats low_ = splat(kOffset + INT8_MIN);
  Floats high_ = splat(kOffset + INT8_MAX);
  Floats addend_;
  Bytes least_;
  Bytes greatest_;
  Bytes flips_;
  bool adjusts_;
};

#else

OPDOCK_INLINE Ints load_sums(const void* source) { return load_as<Ints>(source); }

class Requantizer {
 public:
  static constexpr bool kTakesFloatSums = false;

  OPDOCK_INLINE explicit Requantizer(const Encoding& encoding)
      : encoding_(encoding), adjusts_(clamps(encoding) || encoding.flip != 0) {}

  template <int Vectors, int Count>
  OPDOCK_INLINE void scale(Ints (&sums)[Count], const float* multipliers, SumBounds) const {
    const Floats zero_point = splat(encoding_.zero_point);
    OPDOCK_UNROLL
    for (int at = 0; at < Count; ++at) {
      sums[at] = scaled(to_floats(sums[at]), load(multipliers + at % Vectors * kLanes), zero_point);
    }
  }

  template <int Count>
  OPDOCK_INLINE void pack(const Quad (&quads)[Count], Bytes (&bytes)[Count]) const {
    OPDOCK_UNROLL
    for (int at = 0; at < Count; ++at) bytes[at] = narrow(quads[at]);
    if (OPDOCK_LIKELY(!adjusts_)) return;
    const Encoding& encoding = afresh(encoding_);
    OPDOCK_UNROLL
    for (Bytes& vector : bytes) vector = stored(vector, encoding);
  }

 private:
  Encoding encoding_;
  bool adjusts_;
};

#endif

}  // namespace opdock::OPDOCK_ISA
