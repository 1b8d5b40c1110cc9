// Checking a program. A blob may come from anyone, so no instruction may reach
// past its buffers.
#include "program.h"

#include <stdlib.h>
#include <string.h>

enum { kLargestSize = 1 << 16, kLargestWindow = 1 << 10 };

static bool within(int64_t value, int64_t low, int64_t high) {
  return low <= value && value <= high;
}

static int64_t bytes_of(const Tensor* x) { return blocks_of(x) * x->height * x->width * kLanes; }

static bool is_binary(const Instruction* at) { return at->op == kAdd || at->op == kMultiply; }

static bool has_constant(const Header* header, int64_t offset, int64_t bytes) {
  return offset + bytes <= header->constant_bytes;
}

static bool is_sound_tensor(const Header* header, const Tensor* x) {
  if (!within(x->channels, 1, kLargestSize) || !within(x->height, 1, kLargestSize) ||
      !within(x->width, 1, kLargestSize) || !within(x->zero_point, INT8_MIN, INT8_MAX)) {
    return false;
  }
  if (x->place == kConstant) return has_constant(header, x->index, bytes_of(x));
  if (x->place == kBank) return x->index < kBanks && bytes_of(x) <= kBankBytes;
  return x->place == kPort && x->index < header->ports;
}

static bool broadcasts(const Tensor* x, const Tensor* y) {
  return (x->channels == 1 || x->channels == y->channels) &&
         (x->height == 1 || x->height == y->height) && (x->width == 1 || x->width == y->width);
}

static bool is_sound(const Header* header, const Instruction* at) {
  if (at->op > kMultiply || at->y.place == kConstant || !is_sound_tensor(header, &at->a) ||
      !is_sound_tensor(header, &at->y) || !within(at->low, INT8_MIN, at->high) ||
      at->high > INT8_MAX) {
    return false;
  }
  if (is_binary(at)) {
    return is_sound_tensor(header, &at->b) && broadcasts(&at->a, &at->y) &&
           broadcasts(&at->b, &at->y);
  }
  for (int axis = 0; axis < 2; ++axis) {
    if (!within(at->window[axis], 1, kLargestWindow) ||
        !within(at->strides[axis], 1, kLargestWindow) ||
        !within(at->pads[axis], 0, kLargestWindow)) {
      return false;
    }
  }
  const int64_t outputs = at->y.channels, taps = at->window[0] * at->window[1];
  if (at->op == kAveragePool || at->op == kMaxPool) return at->a.channels == outputs;
  const int64_t depth = at->op == kConvolution ? blocks_of(&at->a) * kLanes : 1;
  if (!has_constant(header, at->weights, outputs * taps * depth) || at->channels % 4 != 0 ||
      !has_constant(header, at->channels, outputs * (int64_t)sizeof(Channel))) {
    return false;
  }
  return at->op == kConvolution || outputs % at->a.channels == 0;
}

NpuProgram* npu_load(const void* blob, size_t size) {
  NpuProgram* program = size < sizeof(Header) ? NULL : malloc(size);
  if (program == NULL) return NULL;
  memcpy(program, blob, size);
  const Header* header = &program->header;
  const uint64_t code_bytes = (uint64_t)header->instructions * sizeof(Instruction);
  bool sound =
      header->magic == kMagic && size == sizeof(Header) + code_bytes + header->constant_bytes;
  for (uint32_t n = 0; sound && n < header->instructions; ++n) {
    sound = is_sound(header, &program->instructions[n]);
  }
  if (sound) return program;
  free(program);
  return NULL;
}

void npu_free(NpuProgram* program) { free(program); }

static bool fits_port(const Tensor* x, const size_t* sizes) {
  return x->place != kPort || (uint64_t)bytes_of(x) == sizes[x->index];
}

bool fits_ports(const NpuProgram* program, size_t count, const size_t* sizes) {
  bool fits = count == program->header.ports;
  for (uint32_t n = 0; fits && n < program->header.instructions; ++n) {
    const Instruction* at = &program->instructions[n];
    fits = fits_port(&at->a, sizes) && fits_port(&at->y, sizes) &&
           (!is_binary(at) || fits_port(&at->b, sizes));
  }
  return fits;
}
