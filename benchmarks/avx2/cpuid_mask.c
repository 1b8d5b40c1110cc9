// Takes AVX-512 and what came after it out of the answers of CPUID, for the
// calling thread and the threads that it starts. Linux turns the instruction
// into SIGSEGV, and the handler stands in for it.
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { kFeaturesLeaf = 7 };

struct Answer {
  unsigned a, b, c, d;
};

/// By subleaf. The second lists nothing that processors had before AVX-512.
static const struct Answer kHidden[] = {
    {0,
     bit_AVX512F | bit_AVX512DQ | bit_AVX512IFMA | bit_AVX512CD | bit_AVX512BW |
         bit_AVX512VL,
     bit_AVX512VBMI | bit_AVX512VBMI2 | bit_GFNI | bit_AVX512VNNI |
         bit_AVX512BITALG | bit_AVX512VPOPCNTDQ,
     bit_AVX512FP16 | bit_AMX_BF16 | bit_AMX_TILE | bit_AMX_INT8},
    {~0U, ~0U, ~0U, ~0U},
};

static struct sigaction usual_action;

static int set_trapping(int traps) {
  return (int)syscall(SYS_arch_prctl, ARCH_SET_CPUID, !traps);
}

static struct Answer masked_cpuid(unsigned leaf, unsigned subleaf) {
  struct Answer real, hidden = {0};
  set_trapping(0);
  __cpuid_count(leaf, subleaf, real.a, real.b, real.c, real.d);
  set_trapping(1);
  if (leaf == kFeaturesLeaf && subleaf < sizeof kHidden / sizeof *kHidden)
    hidden = kHidden[subleaf];
  return (struct Answer){real.a & ~hidden.a, real.b & ~hidden.b,
                         real.c & ~hidden.c, real.d & ~hidden.d};
}

static void on_fault(int signal, siginfo_t *details, void *context) {
  static const unsigned char kCpuid[] = {0x0f, 0xa2};
  greg_t *saved = ((ucontext_t *)context)->uc_mcontext.gregs;
  if (details->si_code != SI_KERNEL ||
      memcmp((void *)saved[REG_RIP], kCpuid, sizeof kCpuid) != 0) {
    sigaction(signal, &usual_action,
              NULL); // The instruction runs again, and faults for good.
    return;
  }
  const struct Answer answer = masked_cpuid(saved[REG_RAX], saved[REG_RCX]);
  saved[REG_RAX] = answer.a;
  saved[REG_RBX] = answer.b;
  saved[REG_RCX] = answer.c;
  saved[REG_RDX] = answer.d;
  saved[REG_RIP] += sizeof kCpuid;
}

/// Returns 0, or -1 if there is something to hide and the machine cannot trap
/// CPUID.
int hold_to_avx2(void) {
  if (!__builtin_cpu_supports("avx512f") && !__builtin_cpu_supports("avxvnni"))
    return 0;
  const struct sigaction action = {.sa_sigaction = on_fault,
                                   .sa_flags = SA_SIGINFO};
  sigaction(SIGSEGV, &action, &usual_action);
  return set_trapping(1);
}
