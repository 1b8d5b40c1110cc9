// The way of a tile of sums from registers to memory.
#pragma once

#include "float/micro/activations.hpp"
#include "float/microkernels.hpp"
#include "simd/register_tile.hpp"

namespace opdock::OPDOCK_ISA {

using FloatOutput = BasicFloatOutput<Real>;

/// Of `count` pixels, those that go in tiles of `height`, if the others go in tiles one lower: a
/// last tile of one or two pixels would wait on its own sums. It is not positive if none do.
OPDOCK_INLINE Index in_tiles_of(Index height, Index count) {
  return (count - divide_up(count, height) * (height - 1)) * height;
}

/// Evenly spaced addresses, for an unrolled loop that asks for each in turn. A load or a store can
/// add a register to its address, so the pointer itself moves only at every third.
template <class T>
class Strider {
 public:
  OPDOCK_INLINE Strider(T* first, Index stride) : pointer_(first), stride_(stride) {}

  OPDOCK_INLINE T* at(int index) {
    if (index > 0 && index % 3 == 0) pointer_ = stepped(pointer_, 3 * stride_);
    return pointer_ + index % 3 * stride_;
  }

 private:
  T* pointer_;
  Index stride_;
};

template <int Pixels, int Vectors>
struct Tile : RegisterTile<Floats, Pixels, Vectors> {
  OPDOCK_INLINE void start(const Real* bias) {
    this->for_each([&](Floats& sum, int, int vector) {
#if defined(OPDOCK_SIMD_NEON)
      // Loaded for each pixel, since a copy between registers takes a multiply-add's slot.
      if (vector == 0) bias = stepped(bias, 0);
#endif
      sum = load(bias + vector * kLanes);
    });
  }

  /// Writes the first `pixels` and `channels` of the tile, from the given pixel and channel on.
  /// Only the last vector may be partial.
  OPDOCK_INLINE void finish(const FloatOutput& target, Index first_pixel, Index pixels,
                            Index first_channel, Index channels) {
    const FloatOutput& output = afresh(target);
    if (output.residual != nullptr && first_channel < output.residual_channels) {
      add(output.residual + first_pixel * output.residual_stride + first_channel,
          output.residual_stride, pixels, output.residual_channels - first_channel);
    }
    activate(output, first_channel);
    write(output.data + first_pixel * output.pixel_stride + first_channel, output.pixel_stride,
          pixels, channels);
  }

 private:
  OPDOCK_INLINE void add(const Real* residual, Index stride, Index pixels, Index channels) {
    OPDOCK_UNROLL
    for (int vector = 0; vector < Vectors; ++vector, residual += kLanes, channels -= kLanes) {
      const Real* source = residual;
      if (channels >= kLanes) {
        OPDOCK_UNROLL
        for (int pixel = 0; pixel < Pixels; ++pixel, source += stride) {
          if (pixel < pixels) this->sums[pixel][vector] += load(source);
        }
      } else if (channels > 0) {
        OPDOCK_UNROLL
        for (int pixel = 0; pixel < Pixels; ++pixel, source += stride) {
          if (pixel < pixels) this->sums[pixel][vector] += load_first(source, channels);
        }
      }
    }
  }

  OPDOCK_INLINE void activate(const FloatOutput& output, Index first_channel) {
    const Activation& activation = output.activation;
    if (activation.kind == ActivationKind::none) return;
    if (activation.kind == ActivationKind::clamp) {
      const Floats low = splat(activation.first);
      this->for_each([&](Floats& sum, int, int) { sum = at_least(sum, low); });
      if (activation.second == afresh(kInfinity)) return;
      const Floats high = splat(activation.second);
      this->for_each([&](Floats& sum, int, int) { sum = at_most(sum, high); });
    } else if (activation.kind == ActivationKind::prelu) {
      const Real* slopes = output.slopes + first_channel;
      // These slopes are finite, so it does not matter which way a zero goes.
      this->for_each([&](Floats& sum, int, int vector) {
        sum = where_negative(sum, sum * load(slopes + vector * kLanes), sum);
      });
    } else {
      const HardSwishTerms& terms = afresh(kHardSwishTerms);
      // With no registers to hold the terms, a sum would live on the stack from its start.
      constexpr bool kHasRoom = Pixels * Vectors + 6 <= kRegisters;
      this->for_each(
          [&](Floats& sum, int, int) { sum = hard_swish(sum, kHasRoom ? terms : afresh(terms)); });
      if (activation.first == terms.one && activation.second == terms.zero) return;
      const Floats scale = splat(activation.first), shift = splat(activation.second);
      this->for_each([&](Floats& sum, int, int) { sum = multiply_add(sum, scale, shift); });
    }
  }

  OPDOCK_INLINE void write(Real* target, Index stride, Index pixels, Index channels) {
    constexpr int kLast = Vectors - 1;
    const auto write_with = [&](auto store_last) {
      Strider rows(target, stride);
      this->for_each([&](Floats& sum, int pixel, int vector) {
        if (pixel >= pixels) return;
        if (Vectors == 1) return store_last(rows.at(pixel), sum);
        if (vector < kLast) return store(target + vector * kLanes, sum);
        store_last(target + kLast * kLanes, sum);
        target += stride;
      });
    };
    if (channels == Vectors * kLanes) {
      write_with([](Real* last, Floats sum) { store(last, sum); });
    } else if (channels == Vectors * kLanes - kLanes / 2) {
      write_with([](Real* last, Floats sum) { store_first(last, sum, kLanes / 2); });
    } else {
      write_with([&](Real* last, Floats sum) { store_first(last, sum, channels % kLanes); });
    }
  }
};

}  // namespace opdock::OPDOCK_ISA
