// The device's queue. A thread stands in for the chip.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "program.h"

typedef struct Job {
  struct Job* next;
  const NpuProgram* program;
  int8_t* ports[];
} Job;

struct NpuDevice {
  pthread_t chip;
  pthread_mutex_t lock;
  pthread_cond_t changed;
  Job *first, *last;
  uint64_t submitted, finished;
  bool is_closing;
  int8_t banks[kBanks * kBankBytes];
};

static void* work(void* argument) {
  NpuDevice* device = argument;
  pthread_mutex_lock(&device->lock);
  while (device->first != NULL || !device->is_closing) {
    Job* job = device->first;
    if (job == NULL) {
      pthread_cond_wait(&device->changed, &device->lock);
      continue;
    }
    pthread_mutex_unlock(&device->lock);
    execute(job->program, job->ports, device->banks);
    pthread_mutex_lock(&device->lock);
    device->first = job->next;
    ++device->finished;
    free(job);
    pthread_cond_broadcast(&device->changed);
  }
  pthread_mutex_unlock(&device->lock);
  return NULL;
}

NpuDevice* npu_open(void) {
  NpuDevice* device = calloc(1, sizeof(NpuDevice));
  if (device == NULL) return NULL;
  pthread_mutex_init(&device->lock, NULL);
  pthread_cond_init(&device->changed, NULL);
  if (pthread_create(&device->chip, NULL, work, device) == 0) return device;
  free(device);
  return NULL;
}

void npu_close(NpuDevice* device) {
  pthread_mutex_lock(&device->lock);
  device->is_closing = true;
  pthread_cond_broadcast(&device->changed);
  pthread_mutex_unlock(&device->lock);
  pthread_join(device->chip, NULL);
  free(device);
}

uint64_t npu_submit(NpuDevice* device, const NpuProgram* program, size_t count,
                    int8_t* const* ports, const size_t* sizes) {
  Job* job = fits_ports(program, count, sizes) ? malloc(sizeof(Job) + count * sizeof *ports) : NULL;
  if (job == NULL) return 0;
  job->next = NULL;
  job->program = program;
  memcpy(job->ports, ports, count * sizeof *ports);
  pthread_mutex_lock(&device->lock);
  *(device->first == NULL ? &device->first : &device->last->next) = job;
  device->last = job;
  const uint64_t ticket = ++device->submitted;
  pthread_cond_broadcast(&device->changed);
  pthread_mutex_unlock(&device->lock);
  return ticket;
}

void npu_wait(NpuDevice* device, uint64_t ticket) {
  pthread_mutex_lock(&device->lock);
  while (device->finished < ticket) pthread_cond_wait(&device->changed, &device->lock);
  pthread_mutex_unlock(&device->lock);
}
