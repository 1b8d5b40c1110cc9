#include "core/chain.hpp"

#include <cstdint>
#include <cstring>
#include <new>

namespace opdock {
namespace {

/// Makes room in a buffer of `capacity` rows for `needed`, keeping the rows already computed.
/// `held` is what the buffer holds, from its first byte on.
void slide(std::byte* buffer, Index capacity, Index row_bytes, Range needed, Range& held) {
  if (needed.begin < held.begin || needed.begin >= held.end) {
    held = {needed.begin, needed.begin};
  } else if (needed.end - held.begin > capacity) {
    const std::byte* kept = buffer + (needed.begin - held.begin) * row_bytes;
    held.begin = needed.begin;
    std::memmove(buffer, kept, held.size() * row_bytes);
  }
}

/// Where row 0 would be. That lies outside the buffer, hence the arithmetic on integers.
void* origin(std::byte* buffer, Index first_row, Index row_bytes) {
  return reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(buffer) - first_row * row_bytes);
}

}  // namespace

Status ChainKernel::validate(const Config& config) {
  const auto& stages = config.stages;
  OPDOCK_REQUIRE(!stages.empty() && length(stages) <= kMostStages, "wrong number of stages");
  for (Index index = 0; index < length(stages); ++index) {
    const auto& [kernel, sources] = stages[index];
    OPDOCK_REQUIRE(kernel && kernel->workload().row_wise, "a stage is not row-wise");
    OPDOCK_REQUIRE(sources.size() == kernel->inputs().size(), "wrong number of inputs");
    OPDOCK_REQUIRE(length(sources) <= kMostStageInputs, "a stage has too many inputs");
    for (Index input = 0; input < length(sources); ++input) {
      OPDOCK_REQUIRE(sources[input] >= -1 && sources[input] < index, "no such earlier stage");
      if (sources[input] < 0) continue;
      const Extent& made = stages[sources[input]].kernel->output();
      const Extent& read = kernel->inputs()[input];
      OPDOCK_REQUIRE(made.rows == read.rows && made.row_bytes == read.row_bytes,
                     "two stages disagree on the rows of a tensor");
    }
  }
  OPDOCK_REQUIRE(config.band_rows >= 1 && config.band_rows <= stages.back().kernel->output().rows,
                 "the band does not fit the output");
  return {};
}

void ChainKernel::configure(Config config) {
  stages_ = std::move(config.stages);
  band_rows_ = config.band_rows;
  output_ = stages_.back().kernel->output();
  workload_.window = {{0, output_.rows}};
  workload_.row_step = stages_.back().kernel->workload().row_step;

  // The stages take turns on the start of the workspace, and the buffers follow it.
  Index bytes = 0;
  for (const auto& [kernel, sources] : stages_) {
    workload_.cycles += kernel->workload().cycles;
    bytes = greater(bytes, kernel->workload().workspace_bytes);
    for (Index input = 0; input < length(sources); ++input) {
      if (sources[input] < 0) inputs_.push_back(kernel->inputs()[input]);
    }
  }

  buffers_.resize(last());
  // A band may start at any row. Where rows are many and short, several starts are tried at once.
  const Index starts = divide_up(band_rows_, 32);
  for (Index row = 0; row < output_.rows; row += starts) {
    const Index end = lesser(row + starts - 1 + band_rows_, output_.rows);
    const RowsByStage needed = rows_needed({row, end});
    for (Index index = 0; index < last(); ++index) {
      buffers_[index].capacity = greater(buffers_[index].capacity, needed[index].size());
    }
  }
  for (Index index = 0; index < last(); ++index) {
    LineBuffer& buffer = buffers_[index];
    buffer.offset = round_up(bytes, kCacheLine);
    bytes = buffer.offset + buffer.capacity * stages_[index].kernel->output().row_bytes;
  }
  held_offset_ = round_up(bytes, kCacheLine);
  workload_.workspace_bytes = held_offset_ + bytes_of<RowsByStage>(1);
}

ChainKernel::RowsByStage ChainKernel::rows_needed(Range band) const {
  RowsByStage needed;
  needed[last()] = band;
  for (Index index = last(); index > 0; --index) {
    if (needed[index].empty()) continue;
    const auto& [kernel, sources] = stages_[index];
    for (Index input = 0; input < length(sources); ++input) {
      if (sources[input] < 0) continue;
      Range& rows = needed[sources[input]];
      rows = rows.hull(kernel->input_rows(input, needed[index]));
    }
  }
  return needed;
}

double ChainKernel::cycles(const Window& window) const {
  const RowsByStage needed = rows_needed(window.rows);
  double total = 0;
  for (Index index = 0; index <= last(); ++index) {
    const Kernel& kernel = *stages_[index].kernel;
    total += kernel.cycles({needed[index], kernel.workload().window.columns});
  }
  return total;
}

void ChainKernel::run(const Operands& operands, const Window& window,
                      const ThreadInfo& thread) const {
  void* memory = thread.workspace + held_offset_;
  RowsByStage& held =
      *(thread.resumes ? static_cast<RowsByStage*>(memory) : new (memory) RowsByStage);
  const ThreadInfo stage_thread{thread.workspace, false, thread.fault};
  for (Index row = window.rows.begin; row < window.rows.end; row += band_rows_) {
    run_band(operands, {row, lesser(row + band_rows_, window.rows.end)}, held, stage_thread);
  }
}

void ChainKernel::run_band(const Operands& operands, Range band, RowsByStage& held,
                           const ThreadInfo& thread) const {
  const RowsByStage needed = rows_needed(band);
  std::array<void*, kMostStages> outputs;
  std::array<const void*, kMostStageInputs> inputs;
  const void* const* next_input = operands.inputs;

  for (Index index = 0; index <= last(); ++index) {
    const auto& [kernel, sources] = stages_[index];
    for (Index input = 0; input < length(sources); ++input) {
      inputs[input] = sources[input] < 0 ? *next_input++ : outputs[sources[input]];
    }

    Range missing = band;
    outputs[index] = operands.result;
    if (index < last()) {
      std::byte* buffer = thread.workspace + buffers_[index].offset;
      const Index row_bytes = kernel->output().row_bytes;
      slide(buffer, buffers_[index].capacity, row_bytes, needed[index], held[index]);
      outputs[index] = origin(buffer, held[index].begin, row_bytes);
      missing = {held[index].end, needed[index].end};
      held[index].end = greater(held[index].end, needed[index].end);
    }
    if (missing.empty()) continue;
    const Window window{missing, kernel->workload().window.columns};
    kernel->run({inputs.data(), outputs[index]}, window, thread);
  }
}

}  // namespace opdock
