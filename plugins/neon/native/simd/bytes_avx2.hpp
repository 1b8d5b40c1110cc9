// Bytes on AVX2: a part of bytes.hpp.
#pragma once

namespace opdock::OPDOCK_ISA {

OPDOCK_INLINE Bytes load_first(const std::uint8_t* source, Index count) {
  if (count % 4 != 0) return load_through_memory(source, count);
  return Bytes(load_first(reinterpret_cast<const float*>(source), count / 4));
}

template <int Size, class Source>
OPDOCK_INLINE Bytes load_parts(Source source) {
  if constexpr (Size == 8) {
    const auto repeated = [&](int part) {
      return _mm256_set1_epi64x(load_as<std::int64_t>(source(part)));
    };
    return Bytes(_mm256_blend_epi32(_mm256_blend_epi32(repeated(0), repeated(1), 0x0c),
                                    _mm256_blend_epi32(repeated(2), repeated(3), 0xc0), 0xf0));
  }
  if constexpr (Size == 16) {
    return Bytes(_mm256_set_m128i(load_as<__m128i>(source(1)), load_as<__m128i>(source(0))));
  }
  return load_as(source(0));
}

OPDOCK_INLINE Bytes pick_bytes(Bytes v, Bytes indices) {
  return Bytes(_mm256_shuffle_epi8(__m256i(v), __m256i(indices)));
}

OPDOCK_INLINE Halves widen(Bytes v) {
  return {Bytes(_mm256_cvtepu8_epi16(_mm256_castsi256_si128(__m256i(v)))),
          Bytes(_mm256_cvtepu8_epi16(_mm256_extracti128_si256(__m256i(v), 1)))};
}

template <int Size>
OPDOCK_INLINE Halves zip(Bytes first, Bytes second) {
  const auto a = __m256i(first), b = __m256i(second);
  if (Size == 1) return {Bytes(_mm256_unpacklo_epi8(a, b)), Bytes(_mm256_unpackhi_epi8(a, b))};
  return {Bytes(_mm256_unpacklo_epi16(a, b)), Bytes(_mm256_unpackhi_epi16(a, b))};
}

OPDOCK_INLINE Bytes before_zip(Bytes v) {
  return Bytes(__builtin_shufflevector(Ints(v), Ints(v), 0, 2, 4, 6, 1, 3, 5, 7));
}

OPDOCK_INLINE Bytes after_narrow(Bytes v) {
  return Bytes(__builtin_shufflevector(Ints(v), Ints(v), 0, 4, 1, 5, 2, 6, 3, 7));
}

OPDOCK_INLINE Bytes narrow(Ints a, Ints b, Ints c, Ints d) {
  return Bytes(_mm256_packus_epi16(_mm256_packs_epi32(__m256i(a), __m256i(b)),
                                   _mm256_packs_epi32(__m256i(c), __m256i(d))));
}

OPDOCK_INLINE Ints scaled(Floats v, Floats scale, Floats zero_point) {
  return Ints(_mm256_cvtps_epi32(multiply_add(v, scale, zero_point)));
}

// A shuffle reads 16 entries, and gives zero for an index with its top bit set. So each round
// serves one row of the table's lower half and one of its upper half.
OPDOCK_INLINE Bytes look_up(const std::uint8_t* table, Bytes v) {
  const auto row = [&](int at, Bytes indices) {
    const __m256i entries = _mm256_broadcastsi128_si256(load_as<__m128i>(table + at));
    return pick_bytes(Bytes(entries), indices);
  };
  Bytes lower{}, upper{}, rest = v & 0x7f;
  for (int at = 0; at < 128; at += 16, rest -= 16) {
    const auto indices = Bytes(_mm256_adds_epu8(__m256i(rest), _mm256_set1_epi8(0x70)));
    lower |= row(at, indices);
    upper |= row(at + 128, indices);
  }
  return Bytes(_mm256_blendv_epi8(__m256i(lower), __m256i(upper), __m256i(v)));
}

}  // namespace opdock::OPDOCK_ISA
