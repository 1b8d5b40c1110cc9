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

/// An address that is worked out here, and not just ahead of the load that waits for it.
OPDOCK_INLINE const std::uint8_t* address(const std::uint8_t* pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

/// Each of two neighbouring 16-bit values, again and again. The compiler does not know that this
/// reads memory, so the values must have been written before the micro-kernel was called.
OPDOCK_INLINE void load_repeated(const void* source, Ints& first, Ints& second) {
  Ints front, back;
  asm volatile("ld1r {%0.8h}, [%1], #2" : "=w"(front), "+r"(source));
  asm volatile("ld1r {%0.8h}, [%1]" : "=w"(back) : "r"(source));
  first = front, second = back;
}

/// Defines `name(x, a, b)`, which changes `x`, and `name(a, b)`, which gives a new vector.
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
OPDOCK_CHANGING_BY(add, "add %0.4s, %0.4s, %1.4s")
OPDOCK_CHANGING_BY(fsub, "fsub %0.4s, %0.4s, %1.4s")
OPDOCK_CHANGING_BY(fmax, "fmax %0.4s, %0.4s, %1.4s")
OPDOCK_CHANGING_BY(fmin, "fmin %0.4s, %0.4s, %1.4s")
OPDOCK_CHANGING_BY(sqxtn2, "sqxtn2 %0.16b, %1.8h")

#undef OPDOCK_CHANGING
#undef OPDOCK_CHANGING_BY
#undef OPDOCK_GIVING

OPDOCK_INLINE void scvtf(Ints& x) {
  Ints changed = x;
  asm volatile("scvtf %0.4s, %0.4s" : "+w"(changed));
  x = changed;
}

OPDOCK_INLINE void sqxtn(Ints& x) {
  Ints changed = x;
  asm volatile("sqxtn %0.8b, %0.8h" : "+w"(changed));
  x = changed;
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
