// The micro-kernels for quantized tensors, other than convolutions: a table for each set.
// No micro-kernel touches memory outside a caller's operands.
#pragma once

#include <cstdint>

#include "float/microkernels.hpp"

namespace opdock {

/// How the bytes of a tensor stand for real numbers. Kernels compute on unsigned bytes, so the
/// values of an int8 tensor are counted from -128 here. Each word is one byte four times over.
struct Encoding {
  float scale;
  float zero_point;
  /// An exclusive or with this turns stored bytes into unsigned ones, and back.
  std::uint32_t flip;
  /// What results are clamped to.
  std::uint32_t low;
  std::uint32_t high;
};

/// The same for 16 bits, whose unsigned values are counted from -32768 if the tensor is int16.
struct WideEncoding {
  float scale;
  std::int32_t zero_point;
  std::int32_t flip;
};

struct BinaryEncodings {
  Encoding a;
  Encoding b;
  Encoding output;
};

/// (start + a * a_weight + b * b_weight) >> shift, for unsigned bytes.
struct WeightedSum {
  std::int16_t a_weight;
  std::int16_t b_weight;
  std::int32_t start;
  int shift;
};

struct QuantizedMicrokernels {
  /// The floats in a vector.
  Index lanes;

  void (*quantize)(const float* input, Index count, const Encoding&, std::uint8_t* output);
  void (*dequantize)(const std::uint8_t* input, Index count, const Encoding&, float* output);
  void (*quantize_wide)(const float* input, Index count, const WideEncoding&,
                        std::uint16_t* output);
  void (*dequantize_wide)(const std::uint16_t* input, Index count, const WideEncoding&,
                          float* output);
  void (*look_up)(const std::uint8_t* table, const std::uint8_t* input, Index count,
                  std::uint8_t* output);
  void (*binary)(BinaryOp, const BinaryRuns<std::uint8_t>&, const BinaryEncodings&,
                 std::uint8_t* output);
  void (*weighted_sum)(const BinaryRuns<std::uint8_t>&, const WeightedSum&, const BinaryEncodings&,
                       std::uint8_t* output);
  /// A window has at most 2^23 taps.
  void (*average_pool)(const PoolRow<std::uint8_t>&, const Encoding& from, const Encoding& to,
                       std::uint8_t* output);
  void (*max_pool)(const PoolRow<std::uint8_t>&, const Encoding& from, const Encoding& to,
                   std::uint8_t* output);
  /// Quantizes what lies `weight` of the way from `first` to `second`.
  void (*blend_rows)(const float* first, const float* second, float weight, Index count,
                     const Encoding&, std::uint8_t* output);
};

// clang-format off
namespace portable { extern const QuantizedMicrokernels kQuantizedMicrokernels; }
namespace neon { extern const QuantizedMicrokernels kQuantizedMicrokernels; }
namespace avx2 { extern const QuantizedMicrokernels kQuantizedMicrokernels; }
namespace avx512 { extern const QuantizedMicrokernels kQuantizedMicrokernels; }
// clang-format on

/// The table of the active instruction set.
const QuantizedMicrokernels& quantized_microkernels();

}  // namespace opdock
