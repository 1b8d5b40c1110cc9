// The driver of a simulated accelerator.
//
// A tensor is one int8 image, stored as [channels / 16][height][width][16]. A
// program reads and writes main memory only through its ports. Its other
// tensors are in the banks on the chip.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct NpuDevice NpuDevice;
typedef struct NpuProgram NpuProgram;

NpuDevice* npu_open(void);
// Finishes the queued jobs first.
void npu_close(NpuDevice* device);

// Copies a program from the compiler's bytes. Gives NULL if they are not a
// sound one.
NpuProgram* npu_load(const void* blob, size_t size);
// Its jobs must be finished.
void npu_free(NpuProgram* program);

// Queues a job and gives its ticket, or 0 if the buffers do not fit the
// program's ports.
uint64_t npu_submit(NpuDevice* device, const NpuProgram* program, size_t count,
                    int8_t* const* ports, const size_t* sizes);
// Returns once that job is finished. Jobs run in order, and later ones are not
// waited for.
void npu_wait(NpuDevice* device, uint64_t ticket);
