// NEON instructions that stay where they are written.
//
// An in-order core stalls on any result that is wanted too soon, and the compiler schedules for
// other cores. GCC also copies the sums of a full tile from register to register around the
// intrinsics that overwrite an operand. These do neither. They take any type of vector, so that a
// value keeps one type, and with it one register, from its first sum to its bytes.
#pragma once

#include "simd/bytes.hpp"

namespace opdock::OPDOCK_ISA::in_order {

/// Loads even what a register holds: to copy that would take a slot from the arithmetic.
template <class Vector = Ints>
OPDOCK_INLINE Vector load(const void* source) {
  typedef Vector Unaligned __attribute__((aligned(1), may_alias));
  return *static_cast<const volatile Unaligned*>(source);
}

/// Four bytes in the first lane.
OPDOCK_INLINE Ints load_word(const std::uint8_t* source) {
  typedef const std::uint8_t Word[4];
  Ints word;
  asm volatile("ldr %s0, %1" : "=w"(word) : "m"(*reinterpret_cast<Word*>(source)));
  return word;
}

/// The sum of an address or a count and `step`.
template <class T>
OPDOCK_INLINE T plus(T value, Index step) {
  T sum;
  asm volatile("add %0, %1, %2" : "=r"(sum) : "r"(value), "rIJ"(step));
  return sum;
}

// These define `name(x, a, b)`, `name(x, a)` and `name(x)`, which change `x`, and `name(a, b)`,
// which gives a new vector.
#define OPDOCK_CHANGING(name, instruction)                      \
  template <class A = Ints, class B = Ints>                     \
  OPDOCK_INLINE void name(Ints& x, A a, B b) {                  \
    Ints changed = x;                                           \
    asm volatile(instruction : "+w"(changed) : "w"(a), "w"(b)); \
    x = changed;                                                \
  }
#define OPDOCK_CHANGING_BY(name, instruction)           \
  OPDOCK_INLINE void name(Ints& x, Ints a) {            \
    Ints changed = x;                                   \
    asm volatile(instruction : "+w"(changed) : "w"(a)); \
    x = changed;                                        \
  }
#define OPDOCK_IN_PLACE(name, instruction)     \
  OPDOCK_INLINE void name(Ints& x) {           \
    Ints changed = x;                          \
    asm volatile(instruction : "+w"(changed)); \
    x = changed;                               \
  }
#define OPDOCK_GIVING(name, instruction)                       \
  template <class A, class B>                                  \
  OPDOCK_INLINE Ints name(A a, B b) {                          \
    Ints result;                                               \
    asm volatile(instruction : "=w"(result) : "w"(a), "w"(b)); \
    return result;                                             \
  }

OPDOCK_GIVING(smull, "smull %0.8h, %1.8b, %2.8b")
OPDOCK_GIVING(smull2, "smull2 %0.8h, %1.16b, %2.16b")
OPDOCK_GIVING(uzp1, "uzp1 %0.8h, %1.8h, %2.8h")
OPDOCK_CHANGING(smlal, "smlal %0.8h, %1.8b, %2.8b")
OPDOCK_CHANGING(smlal2, "smlal2 %0.8h, %1.16b, %2.16b")
OPDOCK_CHANGING(smlal_wide, "smlal %0.4s, %1.4h, %2.4h")
OPDOCK_CHANGING(smlal2_wide, "smlal2 %0.4s, %1.8h, %2.8h")
OPDOCK_CHANGING(sdot, "sdot %0.4s, %1.16b, %2.16b")
OPDOCK_CHANGING(smmla, "smmla %0.4s, %1.16b, %2.16b")
OPDOCK_CHANGING(fmla, "fmla %0.4s, %1.4s, %2.4s")
OPDOCK_CHANGING_BY(sadalp, "sadalp %0.4s, %1.8h")
OPDOCK_CHANGING_BY(saddw, "saddw %0.4s, %0.4s, %1.4h")
OPDOCK_CHANGING_BY(saddw2, "saddw2 %0.4s, %0.4s, %1.8h")
OPDOCK_CHANGING_BY(add, "add %0.4s, %0.4s, %1.4s")
OPDOCK_CHANGING_BY(fsub, "fsub %0.4s, %0.4s, %1.4s")
OPDOCK_CHANGING_BY(fmax, "fmax %0.4s, %0.4s, %1.4s")
OPDOCK_CHANGING_BY(fmin, "fmin %0.4s, %0.4s, %1.4s")
OPDOCK_CHANGING_BY(smax, "smax %0.16b, %0.16b, %1.16b")
OPDOCK_CHANGING_BY(smin, "smin %0.16b, %0.16b, %1.16b")
OPDOCK_CHANGING_BY(eor, "eor %0.16b, %0.16b, %1.16b")
OPDOCK_CHANGING_BY(sqxtn2, "sqxtn2 %0.16b, %1.8h")
OPDOCK_IN_PLACE(sqxtn, "sqxtn %0.8b, %0.8h")
OPDOCK_IN_PLACE(scvtf, "scvtf %0.4s, %0.4s")
OPDOCK_IN_PLACE(dup_second, "dup %0.8h, %0.h[1]")

#undef OPDOCK_CHANGING
#undef OPDOCK_CHANGING_BY
#undef OPDOCK_IN_PLACE
#undef OPDOCK_GIVING

OPDOCK_INLINE Ints dup_first(Ints x) {
  Ints result;
  asm volatile("dup %0.8h, %1.h[0]" : "=w"(result) : "w"(x));
  return result;
}

/// Adds the products of `weights` and one word of `values`: four bytes with the dot product
/// extension, and else one 16-bit value. `lane` is a constant once the loops are unrolled.
template <int Lane = 0, class Weights>
OPDOCK_INLINE void add_by_lane(Ints& sums, Weights weights, int8x8_t values, int lane) {
  constexpr bool kHasDot = sizeof(Weights) == kVectorBytes;
  if constexpr (Lane + 1 < (kHasDot ? 2 : 4)) {
    if (lane > Lane) return add_by_lane<Lane + 1>(sums, weights, values, lane);
  }
  Ints x = sums;
  if constexpr (kHasDot) {
    asm volatile("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(x) : "w"(weights), "w"(values), "i"(Lane));
  } else {
    asm volatile("smlal %0.4s, %1.4h, %2.h[%3]" : "+w"(x) : "w"(weights), "x"(values), "i"(Lane));
  }
  sums = x;
}

}  // namespace opdock::OPDOCK_ISA::in_order
