#pragma once

#include "float/micro/elementwise.hpp"
#include "float/micro/trigonometry.hpp"

namespace opdock::OPDOCK_ISA {

OPDOCK_FLATTEN inline void unary(UnaryFunction function, const float* input, Index count,
                                 float* output) {
  const auto apply = [&](auto map) { transform(count, output, map, input); };
  const Floats first = splat(function.first), second = splat(function.second);
  switch (function.op) {
    case UnaryOp::clamp:
      return apply([&](Floats x) { return clamp(x, first, second); });
    case UnaryOp::leaky_relu:
      return apply([&](Floats x) { return prelu(x, first); });
    case UnaryOp::hard_swish:
      return apply([&](Floats x) { return multiply_add(hard_swish(x), first, second); });
    case UnaryOp::sigmoid:
      return apply([](Floats x) { return sigmoid(x); });
    case UnaryOp::tanh:
      return apply([](Floats x) { return tanh(x); });
    case UnaryOp::gelu:
      return apply([](Floats x) { return gelu(x); });
    case UnaryOp::gelu_tanh:
      return apply([](Floats x) { return gelu_tanh(x); });
    case UnaryOp::erf:
      return apply([](Floats x) { return erf(x); });
    case UnaryOp::exp:
      return apply([](Floats x) { return exp(x); });
    case UnaryOp::sqrt:
      return apply([](Floats x) { return square_root(x); });
    case UnaryOp::rsqrt:
      return apply([](Floats x) { return 1 / square_root(x); });
    case UnaryOp::swish:
      return apply([](Floats x) { return swish(x); });
    case UnaryOp::log:
      return apply([](Floats x) { return log(x); });
    case UnaryOp::softplus:
      return apply([](Floats x) { return softplus(x); });
    case UnaryOp::sin:
      return apply([](Floats x) { return sin(x); });
    case UnaryOp::cos:
      return apply([](Floats x) { return cos(x); });
    case UnaryOp::tan:
      return apply([](Floats x) { return tan(x); });
    case UnaryOp::asin:
      return apply([](Floats x) { return asin(x); });
    case UnaryOp::acos:
      return apply([](Floats x) { return acos(x); });
    case UnaryOp::atan:
      return apply([](Floats x) { return atan(x); });
    case UnaryOp::sinh:
      return apply([](Floats x) { return sinh(x); });
    case UnaryOp::cosh:
      return apply([](Floats x) { return cosh(x); });
    case UnaryOp::asinh:
      return apply([](Floats x) { return asinh(x); });
    case UnaryOp::acosh:
      return apply([](Floats x) { return acosh(x); });
    case UnaryOp::atanh:
      return apply([](Floats x) { return atanh(x); });
    case UnaryOp::elu:
      return apply([&](Floats x) { return x > 0 ? x : first * exp_minus_one(x); });
    case UnaryOp::abs:
      return apply([](Floats x) { return abs(x); });
    case UnaryOp::negate:
      return apply([](Floats x) { return -x; });
    case UnaryOp::square:
      return apply([](Floats x) { return x * x; });
    case UnaryOp::floor:
      return apply([](Floats x) { return floor(x); });
    case UnaryOp::ceil:
      return apply([](Floats x) { return -floor(-x); });
    case UnaryOp::round:
      return apply([](Floats x) { return round_to_even(x); });
    case UnaryOp::threshold:
      return apply([&](Floats x) { return x > first ? x : second; });
  }
}

}  // namespace opdock::OPDOCK_ISA
