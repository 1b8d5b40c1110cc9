#include "program/arrangement.hpp"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "program/chaining.hpp"

namespace opdock {
namespace {

constexpr double kMostBytes = 0x1p46;

/// Calls `visit(slot, tensor)` for each input, and then for each output.
template <class Visit>
void for_each_operand(const Step& step, Visit visit) {
  Index slot = 0;
  for (const Index tensor : step.inputs) visit(slot++, tensor);
  for (const Index tensor : step.outputs) visit(slot++, tensor);
}

const void* first_weights(const Work& work, Index member) {
  const bool takes_part = member < length(work.shares);
  return takes_part ? work.kernel->first_weights(work.shares[member].front()) : nullptr;
}

/// A tensor that has just grown a little, as a decoder's do, will soon grow again.
std::vector<Block> with_room_to_grow(std::vector<Block> blocks, const std::vector<Block>& earlier) {
  for (Index index = 0; index < length(blocks); ++index) {
    const Index before = earlier[index].bytes;
    Index& bytes = blocks[index].bytes;
    if (bytes > before) bytes = greater(bytes, before + before / 4);
  }
  return blocks;
}

}  // namespace

Arrangement::Arrangement(const Program& program, const std::vector<Index>& table,
                         std::vector<const Step*> steps, Works& works, const Arrangement* earlier)
    : program_(program) {
  const std::vector<const Step*> unchained = steps;
  const std::vector<std::unique_ptr<Step>> chains = form_chains(program, table, steps, works);
  has_chains_ = !chains.empty();

  const std::vector<Block> blocks = scratch_blocks(table, steps, works);
  if (earlier && earlier->holds(blocks)) {
    rooms_ = earlier->rooms_;
    packing_ = earlier->packing_;
    threads_ = earlier->threads_;
    workspace_stride_ = earlier->workspace_stride_;
  } else {
    rooms_ = earlier ? with_room_to_grow(blocks, earlier->rooms_) : blocks;
    packing_ = program.threads == 1
                   ? pack_blocks(rooms_)
                   : pack_blocks_for_threads(
                         rooms_, pack_blocks(scratch_blocks(table, unchained, works)).bytes);
  }
  list_launches(table, steps, works);
  find_upcoming_weights(works);
}

Need Arrangement::need_of(const std::vector<Index>& table, Index number, const Work& work,
                          Index slot) const {
  Need need;
  if (const Kernel* kernel = work.kernel.get()) {
    const bool is_output = slot == length(kernel->inputs());
    const Extent& extent = is_output ? kernel->output() : kernel->inputs()[slot];
    need = {extent.bytes(), extent.alignment, is_output};
  } else {
    const Step& step = program_.steps[program_.first_steps[number]];
    const Index output = slot - length(step.inputs);
    if (output >= 0) need = {greater(table[step.output_bytes[output]], 0), 1, true};
  }
  if (static_cast<double>(need.bytes) > kMostBytes) throw std::bad_alloc();
  return need;
}

std::vector<Block> Arrangement::scratch_blocks(const std::vector<Index>& table,
                                               const std::vector<const Step*>& steps,
                                               const Works& works) const {
  const Index first = program_.first_scratch_tensor();
  std::vector<Block> blocks(program_.tensor_count - first);
  for (Index position = 0; position < length(steps); ++position) {
    const Index number = steps[position]->work;
    for_each_operand(*steps[position], [&](Index slot, Index tensor) {
      if (tensor < first) return;
      Block& block = blocks[tensor - first];
      block = {greater(block.bytes, need_of(table, number, *works[number], slot).bytes),
               block.first < 0 ? position : block.first, position};
    });
  }
  return blocks;
}

bool Arrangement::holds(const std::vector<Block>& blocks) const {
  return std::equal(
      blocks.begin(), blocks.end(), rooms_.begin(), [](const Block& block, const Block& room) {
        return block.bytes <= room.bytes && block.first == room.first && block.last == room.last;
      });
}

void Arrangement::list_launches(const std::vector<Index>& table,
                                const std::vector<const Step*>& steps, const Works& works) {
  const Index first_scratch = program_.first_scratch_tensor();
  launches_.reserve(steps.size());
  launch_counts_.assign(works.size(), 0);
  first_slots_.assign(works.size(), 0);
  for (const Step* step : steps) {
    const Index number = step->work;
    const Work& work = *works[number];
    launches_.push_back({number, length(step->inputs), length(step->outputs)});
    if (launch_counts_[number]++ == 0) first_slots_[number] = length(slot_limits_);
    for_each_operand(*step, [&](Index slot, Index tensor) {
      const Need need = need_of(table, number, work, slot);
      if (launch_counts_[number] == 1) {
        slot_limits_.push_back({std::numeric_limits<Index>::max(), need.alignment});
      }
      Index& most = slot_limits_[first_slots_[number] + slot].bytes;
      tensors_.push_back(tensor);
      if (tensor < program_.buffer_count) {
        buffer_uses_.push_back({tensor, number, slot});
      } else if (tensor < first_scratch) {
        const Buffer& constant = program_.constants[tensor - program_.buffer_count];
        validate_buffer(constant, {1, need.bytes, need.alignment}).throw_if_error();
        most = lesser(most, need.bytes == 0 ? 0 : constant.bytes);  // else it was not checked
      } else {
        most = lesser(most, rooms_[tensor - first_scratch].bytes);
      }
    });

    control_count_ += work.kernel == nullptr;
    if (work.kernel == nullptr) continue;
    threads_ = greater(threads_, length(work.shares));
    const Index workspace = round_up(work.kernel->workload().workspace_bytes, kCacheLine);
    workspace_stride_ = greater(workspace_stride_, workspace);
  }
}

void Arrangement::find_upcoming_weights(const Works& works) {
  upcoming_weights_.assign(launches_.size() * threads_, nullptr);
  for (Index position = length(launches_) - 1; position > 0; --position) {
    for (Index member = 0; member < threads_; ++member) {
      const void* own = first_weights(*works[launches_[position].work], member);
      const Index place = position * threads_ + member;
      upcoming_weights_[place - threads_] = own ? own : upcoming_weights_[place];
    }
  }
}

bool Arrangement::admits(const std::vector<Index>& table, Index number, const Work& former,
                         const Work& work) const {
  if (has_chains_) return false;
  if (const Kernel* kernel = work.kernel.get()) {
    const bool is_resized = kernel->output().bytes() != former.kernel->output().bytes();
    if ((is_resized && could_feed_a_chain(program_, *kernel)) || length(work.shares) > threads_ ||
        kernel->workload().workspace_bytes > workspace_stride_) {
      return false;
    }
    for (Index member = 0; member < threads_; ++member) {
      if (first_weights(work, member) != first_weights(former, member)) return false;
    }
  }
  const Step& step = program_.steps[program_.first_steps[number]];
  for (Index slot = 0; slot < length(step.inputs) + length(step.outputs); ++slot) {
    const Need need = need_of(table, number, work, slot);
    const Need& limit = slot_limits_[first_slots_[number] + slot];
    if (need.bytes > limit.bytes || need.alignment > limit.alignment) return false;
  }
  return true;
}

void Arrangement::find_buffer_needs(const std::vector<Index>& table, const Works& works,
                                    std::vector<Need>& needs) const {
  needs.assign(program_.buffer_count, {});
  for (const auto& [buffer, number, slot] : buffer_uses_) {
    const Need own = need_of(table, number, *works[number], slot);
    Need& all = needs[buffer];
    all = {greater(all.bytes, own.bytes), greater(all.alignment, own.alignment),
           all.is_written || own.is_written};
  }
}

Index Arrangement::scratch_bytes() const {
  return packing_.bytes + (workspace_stride_ > 0 ? kCacheLine + threads_ * workspace_stride_ : 0);
}

Workspaces Arrangement::workspaces(std::byte* scratch) const {
  std::byte* first = scratch + packing_.bytes;
  if (workspace_stride_ > 0) first += -reinterpret_cast<std::uintptr_t>(first) % kCacheLine;
  return {first, workspace_stride_};
}

}  // namespace opdock
