// A plugin for qemu-aarch64 that records which blocks of instructions the guest executes.
//
// It records between two system calls whose first argument is kMarker, as often as they come. Each
// recording goes to $RECORDINGS/N.trace, as the 32-bit number of every block in the order of
// execution. $RECORDINGS/blocks has a line for each block that was numbered: its address, a space
// and its code, both in hexadecimal. The guest must do the marked work on its first thread.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

// Debian has no header for qemu's plugin interface. This much is the same in versions 7 and 8.
struct Translation;
struct Instruction;
typedef uint64_t Id;
typedef void OnSystemCall(Id, unsigned, int64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                          uint64_t, uint64_t, uint64_t);
extern uint64_t qemu_plugin_tb_vaddr(const struct Translation*);
extern size_t qemu_plugin_tb_n_insns(const struct Translation*);
extern struct Instruction* qemu_plugin_tb_get_insn(const struct Translation*, size_t);
extern const void* qemu_plugin_insn_data(const struct Instruction*);
extern void qemu_plugin_register_vcpu_tb_trans_cb(Id, void (*)(Id, struct Translation*));
extern void qemu_plugin_register_vcpu_tb_exec_cb(struct Translation*, void (*)(unsigned, void*),
                                                 int flags, void* data);
extern void qemu_plugin_register_vcpu_syscall_cb(Id, OnSystemCall*);
const int qemu_plugin_version = 1;

enum { kMarker = 0x7ace7ace, kInstructionBytes = 4, kUnnumbered = -1 };

struct Block {
  uint64_t address;
  int32_t number;
  size_t size;
  uint8_t code[];
};

static FILE *blocks, *trace;
static int32_t block_count, trace_count;

static FILE* create(const char* name) {
  char path[FILENAME_MAX];
  snprintf(path, sizeof path, "%s/%s", getenv("RECORDINGS"), name);
  FILE* file = fopen(path, "w");
  if (file) return file;
  perror(path);
  exit(EXIT_FAILURE);
}

static void record(unsigned thread, void* data) {
  struct Block* block = data;
  if (!trace || thread != 0) return;
  if (block->number == kUnnumbered) {
    block->number = block_count++;
    fprintf(blocks, "%" PRIx64 " ", block->address);
    for (size_t at = 0; at < block->size; ++at) fprintf(blocks, "%02x", block->code[at]);
    fputc('\n', blocks);
  }
  fwrite(&block->number, sizeof block->number, 1, trace);
}

static void keep_code(Id id, struct Translation* translation) {
  const size_t size = qemu_plugin_tb_n_insns(translation) * kInstructionBytes;
  struct Block* block = malloc(sizeof *block + size);
  *block = (struct Block){qemu_plugin_tb_vaddr(translation), kUnnumbered, size};
  for (size_t at = 0; at < size; ++at) {
    const uint8_t* bytes =
        qemu_plugin_insn_data(qemu_plugin_tb_get_insn(translation, at / kInstructionBytes));
    block->code[at] = bytes[at % kInstructionBytes];
  }
  qemu_plugin_register_vcpu_tb_exec_cb(translation, record, 0, block);
}

static void watch_for_marker(Id id, unsigned thread, int64_t call, uint64_t first, uint64_t b,
                             uint64_t c, uint64_t d, uint64_t e, uint64_t f, uint64_t g,
                             uint64_t h) {
  if (first != kMarker) return;
  if (trace) {
    fclose(trace);
    fflush(blocks);
    trace = NULL;
  } else {
    char name[32];
    snprintf(name, sizeof name, "%" PRId32 ".trace", trace_count++);
    trace = create(name);
  }
}

int qemu_plugin_install(Id id, const void* system, int option_count, char** options) {
  blocks = create("blocks");
  qemu_plugin_register_vcpu_tb_trans_cb(id, keep_code);
  qemu_plugin_register_vcpu_syscall_cb(id, watch_for_marker);
  return 0;
}
