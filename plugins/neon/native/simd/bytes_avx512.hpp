// Bytes on AVX-512: a part of bytes.hpp.
#pragma once

namespace opdock::OPDOCK_ISA {

OPDOCK_INLINE std::uint64_t first_bytes(Index count) { return ~std::uint64_t{0} >> (64 - count); }

OPDOCK_INLINE Bytes load_first(const std::uint8_t* source, Index count) {
  return Bytes(_mm512_maskz_loadu_epi8(first_bytes(count), source));
}

/// Copies the first `count` of `Size` bytes.
template <int Size>
OPDOCK_INLINE void store_masked(std::uint8_t* target, const std::uint8_t* bytes, Index count) {
  const std::uint64_t mask = first_bytes(count);
  if constexpr (Size == 16) _mm_mask_storeu_epi8(target, mask, load_as<__m128i>(bytes));
  if constexpr (Size == 32) _mm256_mask_storeu_epi8(target, mask, load_as<__m256i>(bytes));
  if constexpr (Size == 64) _mm512_mask_storeu_epi8(target, mask, load_as<__m512i>(bytes));
}

template <int Size, class Source>
OPDOCK_INLINE Bytes load_parts(Source source) {
  const auto repeated = [&](int part) {
    if constexpr (Size == 8) return _mm512_set1_epi64(load_as<std::int64_t>(source(part)));
    if constexpr (Size == 16) return _mm512_broadcast_i32x4(load_as<__m128i>(source(part)));
    if constexpr (Size == 32) return _mm512_broadcast_i64x4(load_as<__m256i>(source(part)));
    if constexpr (Size == 64) return load_as<__m512i>(source(part));
  };
  __m512i parts = repeated(0);
  OPDOCK_UNROLL
  for (int part = 1; part < 64 / Size; ++part) {
    parts = Size == 16 ? _mm512_mask_mov_epi32(parts, 0xffff << 4 * part, repeated(part))
                       : _mm512_mask_mov_epi64(parts, 0xff << Size / 8 * part, repeated(part));
  }
  return Bytes(parts);
}

OPDOCK_INLINE Bytes pick_bytes(Bytes v, Bytes indices) {
  return Bytes(_mm512_shuffle_epi8(__m512i(v), __m512i(indices)));
}

OPDOCK_INLINE Halves widen(Bytes v) {
  return {Bytes(_mm512_cvtepu8_epi16(_mm512_castsi512_si256(__m512i(v)))),
          Bytes(_mm512_cvtepu8_epi16(_mm512_extracti64x4_epi64(__m512i(v), 1)))};
}

template <int Size>
OPDOCK_INLINE Halves zip(Bytes first, Bytes second) {
  const auto a = __m512i(first), b = __m512i(second);
  if (Size == 1) return {Bytes(_mm512_unpacklo_epi8(a, b)), Bytes(_mm512_unpackhi_epi8(a, b))};
  return {Bytes(_mm512_unpacklo_epi16(a, b)), Bytes(_mm512_unpackhi_epi16(a, b))};
}

OPDOCK_INLINE Bytes before_zip(Bytes v) {
  return Bytes(__builtin_shufflevector(Ints(v), Ints(v), 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3,
                                       7, 11, 15));
}

OPDOCK_INLINE Bytes after_narrow(Bytes v) { return before_zip(v); }

OPDOCK_INLINE Bytes narrow(Ints a, Ints b, Ints c, Ints d) {
  return Bytes(_mm512_packus_epi16(_mm512_packs_epi32(__m512i(a), __m512i(b)),
                                   _mm512_packs_epi32(__m512i(c), __m512i(d))));
}

OPDOCK_INLINE Ints scaled(Floats v, Floats scale, Floats zero_point) {
  return Ints(_mm512_cvtps_epi32(multiply_add(v, scale, zero_point)));
}

// The table is read as 128 pairs of entries, of which one permutation reaches half.
OPDOCK_INLINE Bytes look_up(const std::uint8_t* table, Bytes v) {
  using Pairs = std::uint16_t __attribute__((vector_size(64)));
  const auto half = [&](int at, Pairs indices) {
    return Pairs(_mm512_permutex2var_epi16(load_as<__m512i>(table + at), __m512i(indices >> 1),
                                           load_as<__m512i>(table + at + 64)));
  };
  const auto entries = [&](Pairs indices) {
    const Pairs pairs = (indices & 0x80) != 0 ? half(128, indices) : half(0, indices);
    return (indices & 1) != 0 ? pairs >> 8 : pairs;
  };
  return Bytes((entries(Pairs(v)) & 0xff) | entries(Pairs(v) >> 8) << 8);
}

}  // namespace opdock::OPDOCK_ISA
