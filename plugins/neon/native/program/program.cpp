#include "program/program.hpp"

#include <algorithm>
#include <cstdint>
#include <map>
#include <string_view>
#include <tuple>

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

void number_works(Program& program) {
  using Likeness = std::tuple<std::string_view, const std::vector<Index>&, Index, Index>;
  std::map<Likeness, Index> numbers;
  for (Index index = 0; index < length(program.steps); ++index) {
    Step& step = program.steps[index];
    step.work = length(program.first_steps);
    if (!step.recipe.key.empty()) {
      const Likeness likeness{step.recipe.key, step.sizes, length(step.inputs),
                              length(step.outputs)};
      step.work = numbers.emplace(likeness, step.work).first->second;
    }
    if (step.work < length(program.first_steps)) continue;
    program.first_steps.push_back(index);
    for (const Index entry : step.sizes) program.dependences.emplace_back(step.work, entry);
    // Only these tell how large the outputs of a control are.
    for (const Index entry : step.output_bytes) program.dependences.emplace_back(step.work, entry);
  }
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
  for (const Step& step : steps) {
    validate_step(step, *this).throw_if_error();
    for (const Index tensor : step.inputs) tensor_count = greater(tensor_count, tensor + 1);
    for (const Index tensor : step.outputs) tensor_count = greater(tensor_count, tensor + 1);
    writer_counts.resize(tensor_count);
    for (const Index tensor : step.outputs) ++writer_counts[tensor];
    byte_entries.insert(byte_entries.end(), step.output_bytes.begin(), step.output_bytes.end());
  }
  writer_counts.resize(tensor_count);
  std::sort(byte_entries.begin(), byte_entries.end());
  byte_entries.erase(std::unique(byte_entries.begin(), byte_entries.end()), byte_entries.end());
  number_works(*this);
}

}  // namespace opdock
