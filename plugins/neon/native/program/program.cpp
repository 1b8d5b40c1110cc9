#include "program/program.hpp"

#include <algorithm>
#include <cstdint>

#include "core/chain.hpp"
#include "core/cores.hpp"

namespace opdock {
namespace {

constexpr Index kMostTensors = Index{1} << 22;

bool are_all_below(const std::vector<Index>& numbers, Index limit) {
  return std::all_of(numbers.begin(), numbers.end(), [&](Index n) { return n >= 0 && n < limit; });
}

Status validate_step(const Step& step, const Program& program) {
  const Index entries = program.formulas.size();
  OPDOCK_REQUIRE(step.recipe.make != nullptr, "a step has no kernel");
  OPDOCK_REQUIRE(length(step.sizes) == step.recipe.size_count, "wrong number of sizes");
  OPDOCK_REQUIRE(!step.outputs.empty() && step.outputs.size() == step.output_bytes.size(),
                 "wrong number of outputs");
  OPDOCK_REQUIRE(are_all_below(step.sizes, entries) && are_all_below(step.output_bytes, entries) &&
                     are_all_below({step.height, step.width}, entries),
                 "no such size");
  OPDOCK_REQUIRE(
      are_all_below(step.inputs, kMostTensors) && are_all_below(step.outputs, kMostTensors),
      "no such tensor");
  for (const Index tensor : step.outputs) {
    OPDOCK_REQUIRE(tensor < program.buffer_count || tensor >= program.first_scratch_tensor(),
                   "a step writes a constant");
  }
  return {};
}

}  // namespace

Status validate_buffer(const Buffer& buffer, const Extent& extent) {
  OPDOCK_REQUIRE(buffer.bytes >= extent.bytes(), "a buffer is too small");
  OPDOCK_REQUIRE(
      extent.bytes() == 0 || reinterpret_cast<std::uintptr_t>(buffer.data) % extent.alignment == 0,
      "a buffer is not aligned");
  return {};
}

ChainingRules ChainingRules::for_this_core() {
  static const Index cache = core_cache_bytes();
  return {cache * 3 / 4, cache / 2, ChainKernel::kMostStages};
}

void Program::complete() {
  if (buffer_count < 0 || buffer_count > kMostTensors)
    throw std::invalid_argument("no such tensor");
  tensor_count = first_scratch_tensor();
  for (Index index = 0; index < length(steps); ++index) {
    const Step& step = steps[index];
    validate_step(step, *this).throw_if_error();
    for (const Index tensor : step.inputs) tensor_count = greater(tensor_count, tensor + 1);
    for (const Index tensor : step.outputs) tensor_count = greater(tensor_count, tensor + 1);
    writer_counts.resize(tensor_count);
    for (const Index tensor : step.outputs) ++writer_counts[tensor];
    if (!step.sizes.empty()) open_steps.push_back(index);
    byte_entries.insert(byte_entries.end(), step.output_bytes.begin(), step.output_bytes.end());
  }
  writer_counts.resize(tensor_count);
  std::sort(byte_entries.begin(), byte_entries.end());
  byte_entries.erase(std::unique(byte_entries.begin(), byte_entries.end()), byte_entries.end());
}

}  // namespace opdock
