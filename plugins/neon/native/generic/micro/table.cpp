#include "float/micro/elementwise.hpp"
#include "float/micro/trigonometry.hpp"
#include "generic/micro/arithmetic.hpp"
#include "generic/micro/product.hpp"
#include "simd/halves.hpp"

namespace opdock::OPDOCK_ISA {
namespace {

OPDOCK_FLATTEN const char* widen_halves(const void* const* inputs, Index count, void* output) {
  const auto* halves = static_cast<const std::uint8_t*>(inputs[0]);
  in_vectors(count, [&](Index at, Index lanes) {
    Float16s part{};
    __builtin_memcpy(&part, halves + 2 * at, 2 * lanes);
    const Floats values = load_halves(reinterpret_cast<const std::uint8_t*>(&part));
    store_up_to(static_cast<float*>(output) + at, values, lanes);
  });
  return nullptr;
}

OPDOCK_FLATTEN const char* narrow_to_halves(const void* const* inputs, Index count, void* output) {
  const auto* values = static_cast<const float*>(inputs[0]);
  in_vectors(count, [&](Index at, Index lanes) {
    const Float16s part = to_halves(load_up_to(values + at, lanes));
    __builtin_memcpy(static_cast<std::uint16_t*>(output) + at, &part, 2 * lanes);
  });
  return nullptr;
}

template <int Least, int Most>
OPDOCK_FLATTEN const char* cast_to_bytes(const void* const* inputs, Index count, void* output) {
  const auto* values = static_cast<const float*>(inputs[0]);
  for (Index first = 0; first < count; first += kVectorBytes) {
    Quad quad{};
    OPDOCK_UNROLL
    for (int part = 0; part < 4; ++part) {
      const Index at = first + part * kLanes;
      if (at >= count) break;
      const Floats x = load_up_to(values + at, count - at);
      quad.parts[part] =
          __builtin_convertvector(x < splat(Most) ? at_least(x, splat(Least)) : splat(Most), Ints) -
          Least;
    }
    const Bytes bytes = after_narrow(narrow(quad)) ^ static_cast<std::uint8_t>(Least);
    store_up_to(static_cast<std::uint8_t*>(output) + first, bytes, count - first);
  }
  return nullptr;
}

OPDOCK_FLATTEN const char* cast_to_int32(const void* const* inputs, Index count, void* output) {
  const auto cast = [](Floats x) {
    const Ints fits = x < 0x1p31f;
    const Ints whole =
        __builtin_convertvector(fits ? at_least(x, splat(-0x1p31f)) : splat(0), Ints);
    return Floats(fits ? whole : Ints{} + INT32_MAX);
  };
  transform(count, static_cast<float*>(output), cast, static_cast<const float*>(inputs[0]));
  return nullptr;
}

template <Floats (*function)(Floats, Floats)>
OPDOCK_FLATTEN const char* of_two_floats(const void* const* inputs, Index count, void* output) {
  const auto *a = static_cast<const float*>(inputs[0]), *b = static_cast<const float*>(inputs[1]);
  for (Index at = 0; at < count; at += kLanes) {
    const Floats result = function(load_up_to(a + at, count - at), load_up_to(b + at, count - at));
    store_up_to(static_cast<float*>(output) + at, result, count - at);
  }
  return nullptr;
}

OPDOCK_FLATTEN void find_extremes(const ColumnSearch& arguments, std::int64_t* output) {
  const ColumnSearch search = arguments;
  const float sign = search.seeks_least ? -1 : 1;
  in_vectors(search.count, [&](Index at, Index lanes) {
    Floats extremes = sign * load_up_to(search.first + at, lanes);
    Ints steps{};
    for (std::int32_t step = 1; step < search.length; ++step) {
      const Floats values = sign * load_up_to(search.first + step * search.stride + at, lanes);
      steps = values > extremes ? Ints{} + step : steps;
      extremes = values > extremes ? values : extremes;
    }
    using Longs = std::int64_t __attribute__((vector_size(2 * sizeof(Ints))));
    const Longs wide = __builtin_convertvector(steps, Longs);
    __builtin_memcpy(output + at, &wide, bytes_of<std::int64_t>(lanes));
  });
}

}  // namespace

constexpr GenericMicrokernels kGenericMicrokernels = [] {
  GenericMicrokernels table{};
  table.widen_halves = widen_halves;
  table.narrow_to_halves = narrow_to_halves;
  table.cast_to_int8 = cast_to_bytes<INT8_MIN, INT8_MAX>;
  table.cast_to_uint8 = cast_to_bytes<0, UINT8_MAX>;
  table.cast_to_int32 = cast_to_int32;
  table.atan2 = of_two_floats<atan2>;
  table.power = of_two_floats<power>;
  table.truncated_remainder = of_two_floats<truncated_remainder>;
  table.floored_remainder = of_two_floats<floored_remainder>;
  table.find_extremes = find_extremes;
  table.multiply_float64 = plain_product<double>;
  table.multiply_int32 = plain_product<std::uint32_t>;
  table.multiply_int64 = plain_product<std::uint64_t>;
  return table;
}();

}  // namespace opdock::OPDOCK_ISA
