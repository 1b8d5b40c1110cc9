#include <algorithm>
#include <cstring>

#include "generic/loops.hpp"
#include "generic/loops/scalars.hpp"
#include "generic/microkernels.hpp"

namespace opdock {
namespace {

using namespace scalars;
using Walk = AxisLoop::Walk;

template <class T>
constexpr T kLowest =
    kIsReal<T> ? -std::numeric_limits<T>::infinity() : std::numeric_limits<T>::lowest();
template <class T>
constexpr T kHighest =
    kIsReal<T> ? std::numeric_limits<T>::infinity() : std::numeric_limits<T>::max();

/// Calls `finish(column, total)` with `combine` of `identity` and each column's elements.
template <class T, class Total, class Combine, class Finish>
void fold_columns(const T* input, const Walk walk, Total identity, Combine combine, Finish finish) {
  if (walk.inner == 1) {
    Total total = identity;
    for (Index row = 0; row < walk.length; ++row) total = combine(total, input[row]);
    return finish(0, total);
  }
  constexpr Index kBlock = 128;
  Total totals[kBlock];
  for_each_piece(walk.columns, kBlock, [&](Range block) {
    std::fill_n(totals, block.size(), identity);
    for (Index row = 0; row < walk.length; ++row) {
      const T* values = input + row * walk.inner + block.begin;
      for (Index at = 0; at < block.size(); ++at) totals[at] = combine(totals[at], values[at]);
    }
    for (Index at = 0; at < block.size(); ++at) finish(block.begin + at, totals[at]);
  });
}

template <class T, T (*combine)(T, T)>
void reduce(T identity, const T* input, const Walk& walk, T* output) {
  fold_columns(
      input, walk, identity, [](T total, T value) { return combine(total, value); },
      [output](Index column, T total) { output[column] = total; });
}

// clang-format off
template <class T> void sum(const T* x, const Walk& walk, T* y) { reduce<T, add>(0, x, walk, y); }
template <class T> void product(const T* x, const Walk& walk, T* y) { reduce<T, multiply>(1, x, walk, y); }
template <class T> void most(const T* x, const Walk& walk, T* y) { reduce<T, maximum>(kLowest<T>, x, walk, y); }
template <class T> void least(const T* x, const Walk& walk, T* y) { reduce<T, minimum>(kHighest<T>, x, walk, y); }
// clang-format on

/// The greatest of bytes that are read with the bits of `kFlip` flipped, as the least or as signed
/// ones are. A vector holds several narrow rows, so each of its lanes keeps to one column.
template <std::uint8_t kFlip>
void extreme_byte(const std::uint8_t* input, const Walk& arguments, std::uint8_t* output) {
  constexpr Index kLanes = 16;
  using Bytes = std::uint8_t __attribute__((vector_size(kLanes)));
  const Walk walk = arguments;
  const Index size = walk.length * walk.inner;
  const auto take = [](std::uint8_t best, std::uint8_t value) {
    return std::max<std::uint8_t>(best, value ^ kFlip);
  };
  if (walk.inner >= kLanes || size < kLanes) {
    return fold_columns(
        input, walk, std::uint8_t{0}, take,
        [output](Index column, std::uint8_t best) { output[column] = best ^ kFlip; });
  }
  Bytes bests{};
  const auto take_vector = [&](Index at) {
    Bytes values;
    std::memcpy(&values, input + at, kLanes);
    values ^= kFlip;
    bests = values > bests ? values : bests;
  };
  const Index step = walk.inner == 1 ? kLanes : kLanes - kLanes % walk.inner;
  Index done = 0;
  for (; done + kLanes <= size; done += step) take_vector(done);
  if (walk.inner == 1) take_vector(size - kLanes);
  std::uint8_t lanes[kLanes];
  std::memcpy(lanes, &bests, kLanes);
  if (walk.inner == 1) {
    std::uint8_t best = 0;
    for (const std::uint8_t lane : lanes) best = std::max(best, lane);
    *output = best ^ kFlip;
    return;
  }
  for (Index column = walk.columns.begin; column < walk.columns.end; ++column) {
    std::uint8_t best = 0;
    for (Index lane = column; lane < kLanes; lane += walk.inner) best = std::max(best, lanes[lane]);
    for (Index at = done + column; at < size; at += walk.inner) best = take(best, input[at]);
    output[column] = best ^ kFlip;
  }
}

/// Integers are summed in 64 bits. Their mean rounds towards zero, and is zero for no elements.
template <class T>
void mean(const T* input, const Walk& walk, T* output) {
  using Total = std::conditional_t<kIsReal<T>, double, std::int64_t>;
  const auto count = static_cast<Total>(kIsReal<T> ? walk.length : greater(walk.length, 1));
  fold_columns(
      input, walk, Total{0}, [](Total total, T value) { return add<Total>(total, value); },
      [=](Index column, Total total) { output[column] = static_cast<T>(total / count); });
}

Index row_at(const Walk& walk, Index step) { return walk.reverse ? walk.length - 1 - step : step; }

/// The first row that holds the extreme. A NaN neither beats nor is beaten.
template <class T, Bool (*beats)(T, T)>
void find_extreme(const T* input, const Walk& walk, std::int64_t* output) {
  for (Index column = walk.columns.begin; column < walk.columns.end; ++column) {
    Index best = row_at(walk, 0);
    T extreme = walk.length > 0 ? input[best * walk.inner + column] : T{0};
    for (Index step = 1; step < walk.length; ++step) {
      const T value = input[row_at(walk, step) * walk.inner + column];
      if (beats(value, extreme)) {
        best = row_at(walk, step);
        extreme = value;
      }
    }
    output[column] = best;
  }
}

/// The same with a column in each lane of a vector, if there are enough.
template <Bool (*beats)(float, float)>
void find_float_extreme(const float* input, const Walk& walk, std::int64_t* output) {
  const auto length = static_cast<std::int32_t>(walk.length);
  if (walk.inner < 4 || length != walk.length || length == 0) {
    return find_extreme<float, beats>(input, walk, output);
  }
  const Range columns = walk.columns;
  generic_microkernels().find_extremes(
      {input + row_at(walk, 0) * walk.inner + columns.begin, length,
       walk.reverse ? -walk.inner : walk.inner, columns.size(), beats(0, 1) != 0},
      output + columns.begin);
  if (!walk.reverse) return;
  for (Index at = columns.begin; at < columns.end; ++at) output[at] = length - 1 - output[at];
}

template <class T, T (*combine)(T, T), int kIdentity>
void running_total(const T* input, const Walk& arguments, T* output) {
  const Walk walk = arguments;
  const Index back = walk.reverse ? walk.inner : -walk.inner;
  const Index lag = walk.exclusive ? back : 0;
  const Index first = row_at(walk, 0) * walk.inner;
  for (Index at = first + walk.columns.begin; at < first + walk.columns.end; ++at) {
    output[at] = walk.exclusive ? T{kIdentity} : input[at];
  }
  if (walk.inner == 1) {  // the total stays in a register
    T total = output[first];
    for (Index step = 1, at = first - back; step < walk.length; ++step, at -= back) {
      output[at] = total = combine(total, input[at + lag]);
    }
    return;
  }
  for (Index step = 1; step < walk.length; ++step) {
    const Index start = row_at(walk, step) * walk.inner;
    for (Index at = start + walk.columns.begin; at < start + walk.columns.end; ++at) {
      output[at] = combine(output[at + back], input[at + lag]);
    }
  }
}

template <auto function, class T, class Result>
AxisLoop make_loop(void (*)(const T*, const Walk&, Result*), bool keeps_length) {
  const auto run = [](const void* input, const Walk& walk, void* output) {
    function(static_cast<const T*>(input), walk, static_cast<Result*>(output));
  };
  return {run, bytes_of<T>(1), bytes_of<Result>(1), keeps_length};
}

template <auto function>
AxisLoop loop(bool keeps_length = false) {
  return make_loop<function>(function, keeps_length);
}

template <class T>
AxisLoop typed_loop(const std::string& op) {
  if (op == "Sum") return loop<sum<T>>();
  if (op == "Mean") return loop<mean<T>>();
  if (op == "ReduceProd") return loop<product<T>>();
  if constexpr (sizeof(T) == 1) {
    constexpr std::uint8_t kSignBit = std::is_signed_v<T> ? 0x80 : 0;
    if (op == "ReduceMax") return loop<extreme_byte<kSignBit>>();
    if (op == "ReduceMin") return loop<extreme_byte<kSignBit ^ 0xFF>>();
  } else {
    if (op == "ReduceMax") return loop<most<T>>();
    if (op == "ReduceMin") return loop<least<T>>();
  }
  if constexpr (std::is_same_v<T, float>) {
    if (op == "ArgMax") return loop<find_float_extreme<more>>();
    if (op == "ArgMin") return loop<find_float_extreme<less>>();
  }
  if (op == "ArgMax") return loop<find_extreme<T, more>>();
  if (op == "ArgMin") return loop<find_extreme<T, less>>();
  if (op == "CumSum") return loop<running_total<T, add, 0>>(true);
  if (op == "CumProd") return loop<running_total<T, multiply, 1>>(true);
  throw std::invalid_argument("there is no loop for " + op);
}

}  // namespace

AxisLoop axis_loop(const std::string& op, const std::string& type) {
  return with_type(type, [&](auto zero) { return typed_loop<decltype(zero)>(op); });
}

}  // namespace opdock
