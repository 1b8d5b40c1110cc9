#include "core/isa.hpp"

#include <atomic>
#include <iterator>
#include <stdexcept>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>
#endif

namespace opdock {
namespace {

constexpr const char* kNames[] = {"portable", "neon",     "neon-dot", "neon-i8mm",
                                  "avx2",     "avx-vnni", "avx512",   "avx512-vnni"};

/// An instruction set of this build, and whether the processor runs it.
struct Candidate {
  Isa isa;
  bool present;
};

#if defined(__x86_64__)
[[maybe_unused]] bool has_avx_vnni() {
#if defined(OPDOCK_EVEX_VNNI)
  return __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
#else
  // Clang before 18 has no name for it.
  unsigned features = 0, unused = 0;
  return __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) && (features & 1U << 4);
#endif
}

std::vector<Candidate> candidates() {
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return {};
#if defined(OPDOCK_EMULATE_AVX512)
  const bool avx512 = true, vnni = true;
#else
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  const bool vnni = __builtin_cpu_supports("avx512vnni");
#endif
  std::vector<Candidate> sets{{Isa::avx2, true}};
#if defined(OPDOCK_HAS_AVX_VNNI)
  sets.push_back({Isa::avx_vnni, has_avx_vnni()});
#endif
  sets.insert(sets.end(), {{Isa::avx512, avx512}, {Isa::avx512_vnni, avx512 && vnni}});
  return sets;
}
#elif defined(__aarch64__)
/// An extension of Arm's, as Linux and macOS report it. Older C libraries do not name these bits.
struct Extension {
  int word;
  int bit;
  const char* name;

  bool is_present() const {
#if defined(__linux__)
    return getauxval(word == 1 ? AT_HWCAP : AT_HWCAP2) >> bit & 1;
#elif defined(__APPLE__)
    int value = 0;
    std::size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, nullptr, 0) == 0 && value != 0;
#else
    return false;
#endif
  }
};

[[maybe_unused]] constexpr Extension kHalfVectors{1, 10, "hw.optional.arm.FEAT_FP16"};
[[maybe_unused]] constexpr Extension kDotProduct{1, 20, "hw.optional.arm.FEAT_DotProd"};
[[maybe_unused]] constexpr Extension kInt8Matrices{2, 13, "hw.optional.arm.FEAT_I8MM"};

std::vector<Candidate> candidates() {
  std::vector<Candidate> sets{{Isa::neon, true}};
#if defined(OPDOCK_HAS_NEON_DOT)
  sets.push_back({Isa::neon_dot, kDotProduct.is_present()});
#endif
#if defined(OPDOCK_HAS_NEON_I8MM)
  sets.push_back({Isa::neon_i8mm, kDotProduct.is_present() && kInt8Matrices.is_present()});
#endif
  return sets;
}
#else
std::vector<Candidate> candidates() { return {}; }
#endif

std::atomic<Isa>& active() {
  static std::atomic<Isa> isa{supported_isas().back()};
  return isa;
}

}  // namespace

const char* isa_name(Isa isa) { return kNames[static_cast<int>(isa)]; }

std::vector<Isa> supported_isas() {
  // Asked at every load, and CPUID is slow in a virtual machine.
  static const std::vector<Candidate> sets = candidates();
  std::vector<Isa> isas{Isa::portable};
  for (const auto& [isa, present] : sets) {
    if (present) isas.push_back(isa);
  }
  return isas;
}

Isa active_isa() { return active(); }

bool has_half_vectors() {
#if defined(OPDOCK_HAS_NEON_FP16)
  static const bool is_present = kHalfVectors.is_present();
  return is_present && active_isa() != Isa::portable;
#else
  return false;
#endif
}

void select_isa(const std::string& name) {
  std::string choices;
  for (const Isa isa : supported_isas()) {
    if (name == isa_name(isa)) return active().store(isa);
    choices += (choices.empty() ? "" : ", ") + std::string(isa_name(isa));
  }
  bool known = false;
  for (const char* candidate : kNames) known |= name == candidate;
  const char* problem = known ? "this processor lacks '" : "there is no instruction set '";
  throw std::invalid_argument(problem + name + "'; choose from " + choices);
}

}  // namespace opdock
