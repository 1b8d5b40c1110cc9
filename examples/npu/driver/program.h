// A program as the compiler writes it: a header, the instructions, and then the
// constants.
#pragma once

#include <stdbool.h>

#include "npu.h"

enum { kMagic = 0x3155504E /* "NPU1" */, kLanes = 16, kBanks = 4, kBankBytes = 256 << 10 };

enum Place { kConstant, kBank, kPort };
enum Op { kConvolution, kDepthwise, kAveragePool, kMaxPool, kAdd, kMultiply };

typedef struct {
  uint32_t place, index;  // a constant's index is its offset
  int32_t channels, height, width, zero_point;
  float scale;
} Tensor;

// What a convolution has for each output channel.
typedef struct {
  int32_t bias, zero_point;
  float scale;
} Channel;

typedef struct {
  uint32_t op;
  Tensor a, b, y;
  int32_t window[2], strides[2], pads[2], low, high;
  // Offsets of constants. Weights are [output][input block][row][column][lane],
  // or a plain [output][row][column] if depthwise. A lane of padding holds the
  // weights' zero point.
  uint32_t weights, channels;
} Instruction;

typedef struct {
  uint32_t magic, ports, instructions, constant_bytes;
} Header;

struct NpuProgram {
  Header header;
  Instruction instructions[];
};

static inline const int8_t* constants_of(const NpuProgram* program) {
  return (const int8_t*)(program->instructions + program->header.instructions);
}

static inline int64_t blocks_of(const Tensor* x) { return (x->channels + kLanes - 1) / kLanes; }

bool fits_ports(const NpuProgram* program, size_t count, const size_t* sizes);
void execute(const NpuProgram* program, int8_t* const* ports, int8_t* banks);
