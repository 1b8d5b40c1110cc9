// The intrinsics of the instruction set that this translation unit is compiled for.
//
// Micro-kernels live in `namespace opdock::OPDOCK_ISA` and call no inline function from outside
// it, not even std::min: the linker keeps one copy of such a function, and might keep the one
// with instructions that the processor lacks.
#pragma once

#if defined(OPDOCK_ISA_AVX512) || defined(OPDOCK_ISA_AVX512_VNNI)
#define OPDOCK_SIMD_AVX512
#elif defined(OPDOCK_ISA_AVX2) || defined(OPDOCK_ISA_AVX2_BYTES) || defined(OPDOCK_ISA_AVX_VNNI)
#define OPDOCK_SIMD_AVX2
#elif defined(OPDOCK_ISA_NEON) || defined(OPDOCK_ISA_NEON_BYTES) || \
    defined(OPDOCK_ISA_NEON_DOT) || defined(OPDOCK_ISA_NEON_I8MM) || defined(OPDOCK_ISA_NEON_FP16)
#define OPDOCK_SIMD_NEON
#elif !defined(OPDOCK_ISA_PORTABLE)
#error "only micro-kernels may include this file: see cmake/microkernels.cmake"
#endif

#if defined(OPDOCK_ISA_AVX_VNNI) || defined(OPDOCK_ISA_AVX512_VNNI)
#define OPDOCK_SIMD_VNNI
#endif

#if defined(OPDOCK_SIMD_AVX512) && defined(OPDOCK_EMULATE_AVX512)
#include "simd/emulated_avx512.hpp"
#elif defined(OPDOCK_SIMD_AVX512) || defined(OPDOCK_SIMD_AVX2)
// GCC 12 warns about the deliberately undefined vectors in its own AVX-512 header.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(OPDOCK_SIMD_NEON)
#include <arm_neon.h>
#endif

#include "core/index.hpp"

#define OPDOCK_INLINE inline __attribute__((always_inline))
#define OPDOCK_NOINLINE __attribute__((noinline))
#define OPDOCK_LIKELY(condition) __builtin_expect(condition, true)
/// Inlines everything that a function calls, lambdas too.
#define OPDOCK_FLATTEN __attribute__((flatten))

/// Unrolls the next loop completely, which lets the arrays that it indexes live in registers.
#if defined(__clang__)
#define OPDOCK_UNROLL _Pragma("clang loop unroll(full)")
#else
#define OPDOCK_UNROLL _Pragma("GCC unroll 64")
#endif

namespace opdock::OPDOCK_ISA {

/// `pointer + step`, hidden from the optimizer. In an unrolled loop it would otherwise work out
/// every address beforehand, and keep them on the stack.
template <class T>
OPDOCK_INLINE T* stepped(T* pointer, Index step) {
  pointer += step;
  asm("" : "+r"(pointer));
  return pointer;
}

/// `object`, to be read here. What the compiler reads ahead of a loop takes registers from its
/// tile.
template <class T>
OPDOCK_INLINE const T& afresh(const T& object) {
  const T* address = &object;
  asm volatile("" : "+r"(address));
  return *address;
}

/// Keeps the compiler from loading a vector again for each of its uses.
template <class Vector>
OPDOCK_INLINE Vector in_register(Vector vector) {
#if defined(OPDOCK_SIMD_AVX2) || (defined(OPDOCK_SIMD_AVX512) && !defined(OPDOCK_EMULATE_AVX512))
  asm("" : "+v"(vector));
#endif
  return vector;
}

}  // namespace opdock::OPDOCK_ISA
