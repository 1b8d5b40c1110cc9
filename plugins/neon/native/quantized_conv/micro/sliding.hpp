// Depthwise convolution straight from the input.
//
// A dot product adds up four neighbouring bytes, but the neighbours in an NHWC tensor are different
// channels, which must stay apart. So the rows of one column of the window are loaded and zipped,
// until each 32-bit lane holds one channel's values from top to bottom. One `dot` then applies a
// whole column of a 3x3 filter, and two that of a 5x5 one. AVX2 does the same with two rows of
// 16-bit values at a time. Plain NEON multiplies the rows as they are, and zips nothing.
//
// Zipping costs about as much as multiplying, so each column is zipped only once. The window slides
// along the row, and the column is added to the sums of every output whose window holds it: the
// *open* outputs. After each stride, the leftmost of them is complete and is stored, and its
// registers start on a new one.
//
// A *strip* has as many channels as a vector has values. Where there are fewer, the vector is
// filled with the same channels of several output rows.
#pragma once

#include "quantized_conv/micro/columns.hpp"

namespace opdock::OPDOCK_ISA {

#if defined(OPDOCK_SLIDES)

/// A strip's pass along as many rows as fill a vector.
template <int Window, int Stride, int Channels>
class Slider {
 public:
  static constexpr int kRows = kStripChannels / Channels;

  static OPDOCK_NOINLINE OPDOCK_FLATTEN void run(const SlidingRows& rows, const SlidingStrip& strip,
                                                 const Requantizer& requantizer) {
    Slider slider(rows, strip, requantizer);
    for (Index row = 0; row < rows.rows; row += kRows) slider.slide(row);
  }

 private:
  static constexpr int kWords = divide_up(Window, kWordValues);
  /// The outputs that one step adds to. It takes `Stride` columns, and completes the first.
  static constexpr int kOpen = divide_up(Window, Stride);
  /// Whether the registers have room for the first word of each column of the weights.
  static constexpr bool kHoldsWeights = Window == 3 && kRegisters >= 8 * kStripVectors;

  using Weights = StripWords[Window][kWords];

  OPDOCK_INLINE Slider(const SlidingRows& rows, const SlidingStrip& strip,
                       const Requantizer& requantizer)
      : rows_(rows), strip_(strip), requantizer_(requantizer) {
    if constexpr (kHoldsWeights) {
      OPDOCK_UNROLL
      for (int tap = 0; tap < Window; ++tap) held_[tap] = load_words(weights(0)[tap]);
    }
  }

  static OPDOCK_INLINE StripWords load_words(const void* source) {
    StripWords words;
    OPDOCK_UNROLL
    for (int at = 0; at < kStripVectors; ++at) {
      words.parts[at] = load_sums(static_cast<const Ints*>(source) + at);
    }
    return words;
  }

  OPDOCK_INLINE const Weights& weights(Index pass) const {
    return reinterpret_cast<const Weights*>(strip_.weights)[pass];
  }

  OPDOCK_INLINE void slide(Index row) {
    OPDOCK_UNROLL
    for (int part = 0; part < kRows; ++part) {
      outputs_[part] = rows_.outputs[row + part] + strip_.first_channel;
      OPDOCK_UNROLL
      for (int tap = 0; tap < Window; ++tap) {
        inputs_[part][tap] = rows_.inputs[row + part][tap] + strip_.first_channel;
      }
    }
    // The first steps only open outputs.
    input_at_ = (Window - kOpen * Stride - rows_.padding) * column_bytes_;
    output_at_ = (1 - kOpen) * column_bytes_;
    StripWords sums[kOpen];
    OPDOCK_UNROLL
    for (StripWords& open : sums) open = load_words(strip_.starts);
    while (take_steps<0>(sums)) continue;
  }

  /// Outputs take turns on the sums, which spares moving those from register to register.
  template <int Turn>
  OPDOCK_INLINE bool take_steps(StripWords (&sums)[kOpen]) {
    OPDOCK_UNROLL
    for (int tap = Window - Stride; tap < Window; ++tap, input_at_ += column_bytes_) {
      const bool is_inside = static_cast<std::size_t>(input_at_) < input_bytes_;
      add_word<Turn, 0>(sums, tap, is_inside);
      if constexpr (kWords > 1) add_word<Turn, 1>(sums, tap, is_inside);
      if constexpr (kWords > 2) add_word<Turn, 2>(sums, tap, is_inside);
    }
    if (OPDOCK_LIKELY(output_at_ >= 0)) store(sums[Turn]);
    if ((output_at_ += column_bytes_) == output_bytes_) return false;
    if constexpr (Turn + 1 < kOpen) return take_steps<Turn + 1>(sums);
    return true;
  }

  /// The rows of the column from `First` on. Those beyond the window meet weights of zero.
  template <int First, int Count>
  OPDOCK_INLINE StripWords load_rows() const {
    Bytes values[Count];
    OPDOCK_UNROLL
    for (int row = 0; row < Count; ++row) {
      values[row] =
          load_row<Channels>([&](int part) { return inputs_[part][First + row] + input_at_; });
    }
    if (!OPDOCK_LIKELY(flip_ == 0)) {
      const Bytes flips = splat_values(afresh(rows_).flip);
      OPDOCK_UNROLL
      for (Bytes& row : values) row ^= flips;
    }
    return as_words([&](int at) { return values[lesser(at, Count - 1)]; });
  }

  OPDOCK_INLINE StripWords padding() const {
    const auto zero = Ints(splat_values(afresh(rows_).zero));
    StripWords words;
    OPDOCK_UNROLL
    for (Ints& part : words.parts) part = zero;
    return words;
  }

  /// The column is at `tap` of the output whose turn it is, and further left in later ones.
  template <int Turn, int Word>
  OPDOCK_INLINE void add_word(StripWords (&sums)[kOpen], int tap, bool is_inside) const {
    constexpr int kFirst = Word * kWordValues, kCount = lesser(kWordValues, Window - kFirst);
    const StripWords words = OPDOCK_LIKELY(is_inside) ? load_rows<kFirst, kCount>() : padding();
    // Only now, since zipping needed the registers.
    if (Word == 0 && tap == Window - 1)
      sums[(Turn + kOpen - 1) % kOpen] = load_words(strip_.starts);
    const auto add = [&](auto weights_at) {
      OPDOCK_UNROLL
      for (int later = 0; later < kOpen; ++later) {
        const int own_tap = tap - later * Stride;
        if (own_tap < 0) continue;
        add_products<kCount>(sums[(Turn + later) % kOpen], words,
                             [&](int part) { return weights_at(own_tap, part); });
      }
    };
    // Weights of 16 bits need no second pass.
    const auto is_done = [&](Index passes) { return sizeof(Value) > 1 || passes == strip_.passes; };
    Index pass = 0;
    if constexpr (kHoldsWeights && Word == 0) {
      add([&](int at, int part) { return held_[at].parts[part]; });
      if (OPDOCK_LIKELY(is_done(++pass))) return;
    }
    do add([&](int at, int part) { return load_sums(&weights(pass)[at][Word].parts[part]); });
    while (!is_done(++pass));
  }

  OPDOCK_INLINE void store(StripWords sums) const {
    requantizer_.scale<kStripVectors>(sums.parts, strip_.multipliers, bounds_);
    const auto sum = [&](int at) { return sums.parts[at % kStripVectors]; };
    Bytes bytes[1];
    requantizer_.pack({Quad{{sum(0), sum(1), sum(2), sum(3)}}}, bytes);
    OPDOCK_UNROLL
    for (int part = 0; part < kRows; ++part) {
      store_part<Channels>(outputs_[part] + output_at_, in_channel_order(bytes[0]), part);
    }
  }

  const SlidingRows& rows_;
  const SlidingStrip strip_;
  const Requantizer& requantizer_;
  const SumBounds bounds_ = rows_.bounds;
  const std::uint32_t flip_ = rows_.flip;
  const Index column_bytes_ = rows_.column_bytes;
  const std::size_t input_bytes_ = rows_.input_columns * column_bytes_;
  const Index output_bytes_ = rows_.output_columns * column_bytes_;
  StripWords held_[Window];

  const std::uint8_t* inputs_[kRows][Window];
  std::uint8_t* outputs_[kRows];
  Index input_at_;
  Index output_at_;
};

template <int Channels = kStripChannels>
void slide(const SlidingRows& rows, const SlidingStrip& strip) {
  if constexpr (Channels > 8) {
    if (strip.channels < Channels) return slide<Channels / 2>(rows, strip);
  }
  const auto three = rows.stride == 1 ? Slider<3, 1, Channels>::run : Slider<3, 2, Channels>::run;
  const auto five = rows.stride == 1 ? Slider<5, 1, Channels>::run : Slider<5, 2, Channels>::run;
  (rows.window == 3 ? three : five)(rows, strip, Requantizer(rows.encoding));
}

constexpr auto kSlide = slide<>;

#else

constexpr auto kSlide = nullptr;

#endif

}  // namespace opdock::OPDOCK_ISA
