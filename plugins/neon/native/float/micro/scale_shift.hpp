#pragma once

#include "float/micro/elementwise.hpp"

namespace opdock::OPDOCK_ISA {

OPDOCK_FLATTEN inline void scale_shift(const ScaleShift& arguments, Index first, Index count,
                                       const float* input, float* output) {
  const ScaleShift terms = arguments;
  const Floats low = splat(terms.low), high = splat(terms.high);
  // As in `add_product`, the zero keeps the product's own rounding and overflow.
  const auto function = [&, zero = splat(afresh(kNegativeZero))](Floats x, Floats a, Floats b) {
    return clamp(multiply_add(x, a, zero) + b, low, high);
  };
  const Index period = terms.inner == 1 ? terms.channels : terms.inner;
  Index channel = first / terms.inner % terms.channels;
  for (Index done = 0, offset = first % period; done < count; offset = 0) {
    const Index run = lesser(period - offset, count - done);
    if (terms.inner == 1) {
      transform(run, output + done, function, input + done, terms.scales + offset,
                terms.shifts + offset);
    } else {
      transform(run, output + done, function, input + done, Repeated{splat(terms.scales[channel])},
                Repeated{splat(terms.shifts[channel])});
      if (++channel == terms.channels) channel = 0;
    }
    done += run;
  }
}

}  // namespace opdock::OPDOCK_ISA
