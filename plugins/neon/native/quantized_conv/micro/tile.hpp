// A tile of 32-bit sums in registers, and its way back to bytes.
#pragma once

#include "quantized_conv/micro/requantize.hpp"
#include "simd/dot.hpp"
#include "simd/register_tile.hpp"

namespace opdock::OPDOCK_ISA {

/// What is left to do of one panel. All that tiles share is worked out here, once: with few input
/// channels, a tile has little more to do than to start and to finish.
struct PanelWork {
  explicit PanelWork(const ProductOutput& output) : output(output) {}

  const std::uint8_t* data;
  const std::uint8_t* weights;
  const Index* steps;
  const Index* steps_end;
#if defined(OPDOCK_ISA_AVX2_BYTES)
  RepeatedSteps repeated;
#endif

  Index pixels;
  const Index* offsets;
  const std::int32_t* pixel_terms;
  std::uint8_t* target;

  /// The next panel is prefetched while this one is in use. Each step fetches the line at
  /// `upcoming`, and moves that on by its share of the panel.
  std::uintptr_t upcoming;
  Index upcoming_share;

  /// Its pointers start at the panel's first channel.
  ProductOutput output;
  Index channels;
  Requantizer requantizer{output.encoding};
};

OPDOCK_NOINLINE inline void store_as_floats(const Ints* sums, Index pixels, const PanelWork& work) {
  const ProductOutput output = work.output;
  const Floats low = splat(output.low), high = splat(output.high);
  const Index channels = work.channels;
  std::uint8_t* target = work.target;
  for (Index pixel = 0; pixel < pixels; ++pixel, target += output.pixel_stride) {
    for (Index at = 0; at < channels; at += kLanes) {
      const Floats result =
          multiply_add(to_floats(*sums++), load(output.multipliers + at), load(output.biases + at));
      store_up_to(reinterpret_cast<float*>(target) + at, clamp(result, low, high), channels - at);
    }
  }
}

template <int Pixels, int Vectors>
struct IntegerTile : RegisterTile<Ints, Pixels, Vectors> {
  OPDOCK_INLINE void start(const std::int32_t* starts) {
    this->for_each([&](Ints& sum, int, int vector) { sum = load_sums(starts + vector * kLanes); });
  }

  OPDOCK_INLINE void add_to_pixels(const std::int32_t* terms) {
#if defined(OPDOCK_SIMD_NEON)
    Ints repeated[Pixels];
    OPDOCK_UNROLL
    for (int pixel = 0; pixel < Pixels; ++pixel) repeated[pixel] = Ints{} + terms[pixel];
    this->for_each([&](Ints& sum, int pixel, int) { in_order::add(sum, repeated[pixel]); });
#else
    this->for_each(
        [&](Ints& sum, int pixel, int) { sum = wrapping_add(sum, Ints{} + terms[pixel]); });
#endif
  }

  OPDOCK_INLINE void store_bytes(const PanelWork& work, SumBounds bounds) {
    Ints scaled[Pixels * Vectors];
    this->for_each(
        [&](Ints sum, int pixel, int vector) { scaled[pixel * Vectors + vector] = sum; });
    work.requantizer.scale<Vectors>(scaled, work.output.multipliers, bounds);

    constexpr int kQuads = divide_up(Pixels, kPixelsTogether), kParts = 4 / kPixelsTogether;
    Quad quads[kQuads];
    OPDOCK_UNROLL
    for (int at = 0; at < 4 * kQuads; ++at) {
      const Index pixel = lesser(at / kParts, Pixels - 1),
                  vector = lesser(at % kParts, Vectors - 1);
      quads[at / 4].parts[at % 4] = scaled[pixel * Vectors + vector];
    }
    Bytes packed[kQuads];
    work.requantizer.pack(quads, packed);
    OPDOCK_UNROLL
    for (Bytes& bytes : packed) bytes = after_narrow(bytes);
    store_packed(packed, work);
  }

  OPDOCK_INLINE void store_floats(const PanelWork& work) {
    Ints spilled[Pixels * Vectors];
    this->for_each(
        [&](Ints sum, int pixel, int vector) { spilled[pixel * Vectors + vector] = sum; });
    store_as_floats(spilled, Pixels, work);
  }

  OPDOCK_INLINE void store_sums(const PanelWork& work) {
    const Index stride = work.output.pixel_stride;
    std::uint8_t* target = work.target;
    this->for_each([&](Ints sum, int, int vector) {
      store_as(target + vector * kVectorBytes, sum);
      if (vector == Vectors - 1) target = stepped(target, stride);
    });
  }

 private:
  /// So many pixels are narrowed to one vector of bytes.
  static constexpr int kPixelsTogether = 4 / Vectors;
  static constexpr int kPartBytes = kVectorBytes / kPixelsTogether;

  static OPDOCK_INLINE void store_packed(const Bytes* packed, const PanelWork& work) {
    const Index stride = work.output.pixel_stride, channels = work.channels;
    std::uint8_t* target = work.target;
    const auto store_each = [&](int pixels_at_once, auto store_one) {
      OPDOCK_UNROLL
      for (int pixel = 0; pixel < Pixels; pixel += pixels_at_once) {
        store_one(packed[pixel / kPixelsTogether], pixel % kPixelsTogether);
        target = stepped(target, pixels_at_once * stride);
      }
    };
    constexpr bool kFillsVectors = kPixelsTogether > 1 && Pixels % kPixelsTogether == 0;
    if (channels < Vectors * kLanes) {
      store_each(1, [&](Bytes v, int part) { store_part<kPartBytes>(target, v, part, channels); });
    } else if (kFillsVectors && stride == channels) {
      store_each(kPixelsTogether, [&](Bytes v, int) { store_as(target, v); });
    } else {
      store_each(
          1, [&](Bytes v, int part) { store_part<kPartBytes, Vectors * kLanes>(target, v, part); });
    }
  }
};

}  // namespace opdock::OPDOCK_ISA
