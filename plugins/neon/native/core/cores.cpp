#include "core/cores.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "core/window.hpp"

namespace opdock {
namespace {

constexpr Index kKiB = 1024;

/// The numbers in a file such as "1024K" or "0-3,6". None if there is no such file.
std::vector<Range> read_numbers(const std::string& path) {
  std::vector<Range> ranges;
  if (std::FILE* file = std::fopen(path.c_str(), "r")) {
    Index first = 0, last = 0;
    for (int found; (found = std::fscanf(file, "%td-%td", &first, &last)) > 0;) {
      ranges.push_back({first, (found == 2 ? last : first) + 1});
      if (std::fgetc(file) != ',') break;
    }
    std::fclose(file);
  }
  return ranges;
}

Index read_number(const std::string& path) {
  const std::vector<Range> numbers = read_numbers(path);
  return numbers.empty() ? 0 : numbers.front().begin;
}

Index second_level_share(const std::string& core) {
  for (int index = 0;; ++index) {
    const std::string cache = core + "/cache/index" + std::to_string(index);
    const Index level = read_number(cache + "/level");
    if (level == 0) return 0;
    if (level != 2) continue;
    Index sharers = 0;
    for (const Range range : read_numbers(cache + "/shared_cpu_list")) sharers += range.size();
    return read_number(cache + "/size") * kKiB / greater(sharers, 1);
  }
}

std::vector<int> allowed_cores() {
  std::vector<int> cores;
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(getpid(), sizeof allowed, &allowed) != 0) return cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
#endif
  return cores;
}

}  // namespace

Cores read_cores(const std::string& folder, const std::vector<int>& allowed) {
  if (allowed.empty()) return {};
  const auto path_of = [&](int core) { return folder + "/cpu" + std::to_string(core); };
  std::vector<Index> speeds;
  for (const int core : allowed) speeds.push_back(read_number(path_of(core) + "/cpu_capacity"));
  const Index best = *std::max_element(speeds.begin(), speeds.end());

  Cores cores;
  for (Index at = 0; at < length(allowed); ++at) {
    if (2 * speeds[at] >= best) cores.fast.push_back(allowed[at]);
  }
  cores.cache_bytes = second_level_share(path_of(cores.fast.front()));
  if (cores.fast == allowed) cores.fast.clear();
  return cores;
}

const Cores& usable_cores() {
  static const Cores cores = read_cores("/sys/devices/system/cpu", allowed_cores());
  return cores;
}

Index core_cache_bytes() {
#if defined(__x86_64__) && defined(_SC_LEVEL2_CACHE_SIZE)
  // sysfs would count the two threads of a core as sharers.
  const Index bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
#else
  const Index bytes = usable_cores().cache_bytes;
#endif
  // A larger one is shared among cores.
  return bytes > 0 ? clamped(bytes, 256 * kKiB, 2048 * kKiB) : 512 * kKiB;
}

}  // namespace opdock
