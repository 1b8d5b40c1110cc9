// What the hardware would do: each instruction, one output element at a time.
#include <math.h>

#include "program.h"

typedef struct {
  const Instruction* instruction;
  const int8_t *constants, *a, *b;
} Work;

// The part of a window that lies in the image, and where the whole window
// starts.
typedef struct {
  int top, left, first_row, last_row, first_column, last_column;
} Window;

static size_t offset_in(const Tensor* x, int channel, int row, int column) {
  const size_t pixel = ((size_t)(channel / kLanes) * x->height + row) * x->width + column;
  return pixel * kLanes + channel % kLanes;
}

static int least(int a, int b) { return a < b ? a : b; }

static int greatest(int a, int b) { return a > b ? a : b; }

static Window window_at(const Instruction* at, int row, int column) {
  const int top = row * at->strides[0] - at->pads[0], left = column * at->strides[1] - at->pads[1];
  return (Window){top,
                  left,
                  greatest(top, 0),
                  least(top + at->window[0], at->a.height),
                  greatest(left, 0),
                  least(left + at->window[1], at->a.width)};
}

static int dot(const int8_t* x, int x_zero, const int8_t* weights, int weights_zero) {
  int sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    sum += (int16_t)(x[lane] - x_zero) * (int16_t)(weights[lane] - weights_zero);
  }
  return sum;
}

// These three give a result in steps of the output's scale.

static float convolve(const Work* work, int channel, Window w) {
  const Instruction* at = work->instruction;
  const Channel own = ((const Channel*)(work->constants + at->channels))[channel];
  const int zero = (int8_t)own.zero_point, taps = at->window[0] * at->window[1];
  const int8_t* weights = work->constants + at->weights;
  const int64_t blocks = blocks_of(&at->a);
  int64_t sum = own.bias;
  for (int row = w.first_row; row < w.last_row; ++row) {
    for (int column = w.first_column; column < w.last_column; ++column) {
      const int tap = (row - w.top) * at->window[1] + column - w.left;
      if (at->op == kDepthwise) {
        const int source = channel / (at->y.channels / at->a.channels);
        const int x = work->a[offset_in(&at->a, source, row, column)] - at->a.zero_point;
        sum += x * (weights[(int64_t)channel * taps + tap] - zero);
        continue;
      }
      for (int block = 0; block < blocks; ++block) {
        sum += dot(work->a + offset_in(&at->a, block * kLanes, row, column), at->a.zero_point,
                   weights + ((channel * blocks + block) * taps + tap) * kLanes, zero);
      }
    }
  }
  return (float)sum * (at->a.scale * own.scale / at->y.scale);
}

static float pool(const Work* work, int channel, Window w) {
  const Instruction* at = work->instruction;
  int sum = 0, count = 0, most = INT8_MIN - at->a.zero_point;
  for (int row = w.first_row; row < w.last_row; ++row) {
    for (int column = w.first_column; column < w.last_column; ++column, ++count) {
      const int x = work->a[offset_in(&at->a, channel, row, column)] - at->a.zero_point;
      sum += x;
      most = greatest(most, x);
    }
  }
  const float ratio = at->a.scale / at->y.scale;
  // The divider of this unit rounds down.
  return at->op == kMaxPool ? (float)most * ratio : floorf(sum * ratio / greatest(count, 1));
}

static float broadcast(const Tensor* x, const int8_t* data, int channel, int row, int column) {
  const size_t offset = offset_in(x, channel % x->channels, row % x->height, column % x->width);
  return (float)(data[offset] - x->zero_point) * x->scale;
}

static float combine(const Work* work, int channel, int row, int column) {
  const Instruction* at = work->instruction;
  const float a = broadcast(&at->a, work->a, channel, row, column);
  const float b = broadcast(&at->b, work->b, channel, row, column);
  return (at->op == kAdd ? a + b : a * b) / at->y.scale;
}

static float compute(const Work* work, int channel, int row, int column) {
  const Instruction* at = work->instruction;
  if (at->op >= kAdd) return combine(work, channel, row, column);
  return (at->op >= kAveragePool ? pool : convolve)(work, channel, window_at(at, row, column));
}

static void run(const Work* work, int8_t* y) {
  const Instruction* at = work->instruction;
  for (int row = 0; row < at->y.height; ++row) {
    for (int column = 0; column < at->y.width; ++column) {
      for (int channel = 0; channel < at->y.channels; ++channel) {
        const float stored = rintf(compute(work, channel, row, column)) + (float)at->y.zero_point;
        y[offset_in(&at->y, channel, row, column)] =
            (int8_t)fminf(fmaxf(stored, at->low), at->high);
      }
    }
  }
}

void execute(const NpuProgram* program, int8_t* const* ports, int8_t* banks) {
  for (uint32_t n = 0; n < program->header.instructions; ++n) {
    const Instruction* at = &program->instructions[n];
    const Tensor* tensors[] = {&at->a, at->op >= kAdd ? &at->b : &at->a, &at->y};
    int8_t* data[3];
    for (int i = 0; i < 3; ++i) {
      const uint32_t index = tensors[i]->index;
      data[i] = tensors[i]->place == kPort   ? ports[index]
                : tensors[i]->place == kBank ? banks + index * kBankBytes
                                             : (int8_t*)constants_of(program) + index;
    }
    run(&(Work){at, constants_of(program), data[0], data[1]}, data[2]);
  }
}
