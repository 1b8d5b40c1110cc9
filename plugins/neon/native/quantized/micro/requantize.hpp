// From the 32-bit sums of a convolution to the bytes of its output: sum * multiplier + zero point
// in float32, rounded to even and clamped. `scale` does the arithmetic, and `pack` the rest.
#pragma once

#include "quantized/micro/codec.hpp"

#if defined(OPDOCK_SIMD_NEON)
#include "simd/in_order_neon.hpp"
#endif

namespace opdock::OPDOCK_ISA {

#if defined(OPDOCK_SIMD_NEON)

OPDOCK_INLINE Ints load_sums(const void* source) { return in_order::load(source); }

// Arm's cores convert and saturate on one pipe and at half speed, and a layer of few input channels
// would spend longer on that than on its products. So both conversions go through 1.5 * 2^23, at
// which size the last bit of a float is worth one. A small sum that starts from that float's bits
// is a float already, and only needs it subtracted. A result that has it added is rounded, and its
// lower half is the 16-bit integer, which a plain shuffle picks out.
class Requantizer {
 public:
  static constexpr bool kTakesFloatSums = true;

  OPDOCK_INLINE Requantizer(const Encoding& encoding, SumBounds bounds)
      : addend_(splat(kOffset + (encoding.zero_point - 128))),
        encoding_(encoding),
        bounds_(bounds),
        adjusts_(clamps(encoding) || encoding.flip != kSigned) {}

  /// Sum i takes vector `i % Vectors` of the multipliers.
  template <int Vectors, int Count>
  OPDOCK_INLINE void scale(Ints (&sums)[Count], const float* multipliers) const {
    const auto each = [&](auto change, const Floats& constant) {
      const Ints operand = in_order::load(&constant);
      OPDOCK_UNROLL
      for (Ints& sum : sums) change(sum, operand);
    };
    if (OPDOCK_LIKELY(bounds_.are_floats)) {
      each([](Ints& sum, Ints offset) { in_order::fsub(sum, offset); }, offset_);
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
    if (OPDOCK_LIKELY(bounds_.fit_16_bits)) return;
    each([](Ints& result, Ints low) { in_order::fmax(result, low); }, low_);
    each([](Ints& result, Ints high) { in_order::fmin(result, high); }, high_);
  }

  /// The bytes as they are stored, in the order of `narrow`.
  template <int Count>
  OPDOCK_INLINE void pack(const Quad (&quads)[Count], Bytes (&bytes)[Count]) const {
    Ints fronts[Count], backs[Count];
    OPDOCK_UNROLL
    for (int at = 0; at < Count; ++at)
      fronts[at] = in_order::uzp1(quads[at].parts[0], quads[at].parts[1]);
    OPDOCK_UNROLL
    for (int at = 0; at < Count; ++at)
      backs[at] = in_order::uzp1(quads[at].parts[2], quads[at].parts[3]);
    OPDOCK_UNROLL
    for (Ints& front : fronts) in_order::sqxtn(front);
    OPDOCK_UNROLL
    for (int at = 0; at < Count; ++at) in_order::sqxtn2(fronts[at], backs[at]);
    if (!OPDOCK_LIKELY(!adjusts_)) {
      const Encoding& encoding = afresh(encoding_);
      OPDOCK_UNROLL
      for (Ints& vector : fronts)
        vector = Ints(stored(Bytes(vector) ^ splat_word(kSigned), encoding));
    }
    OPDOCK_UNROLL
    for (int at = 0; at < Count; ++at) bytes[at] = Bytes(fronts[at]);
  }

 private:
  static constexpr float kOffset = 0x1.8p23f;
  static constexpr std::uint32_t kSigned = 0x80808080;

  Floats offset_ = splat(kOffset);
  Floats low_ = splat(kOffset + INT8_MIN);
  Floats high_ = splat(kOffset + INT8_MAX);
  Floats addend_;
  Encoding encoding_;
  SumBounds bounds_;
  bool adjusts_;
};

#else

OPDOCK_INLINE Ints load_sums(const void* source) { return load_as<Ints>(source); }

class Requantizer {
 public:
  static constexpr bool kTakesFloatSums = false;

  OPDOCK_INLINE Requantizer(const Encoding& encoding, SumBounds)
      : encoding_(encoding), adjusts_(clamps(encoding) || encoding.flip != 0) {}

  template <int Vectors, int Count>
  OPDOCK_INLINE void scale(Ints (&sums)[Count], const float* multipliers) const {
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
