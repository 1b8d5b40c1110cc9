#include "program/sized_program.hpp"

#include <algorithm>
#include <cstdint>

#include "program/chaining.hpp"

namespace opdock {
namespace {

constexpr double kMostBytes = 0x1p46;

bool needs_the_same(const Launch& a, const Launch& b) {
  if (!a.work.kernel || !b.work.kernel) return false;
  const Kernel &first = *a.work.kernel, &second = *b.work.kernel;
  const auto is_same = [](const Extent& x, const Extent& y) {
    return x.bytes() == y.bytes() && x.alignment == y.alignment;
  };
  return is_same(first.output(), second.output()) &&
         std::equal(first.inputs().begin(), first.inputs().end(), second.inputs().begin(),
                    is_same) &&
         first.workload().workspace_bytes == second.workload().workspace_bytes &&
         a.shares.size() == b.shares.size();
}

}  // namespace

Status Binding::run(RunState& state) const {
  for (const Stretch& stretch : stretches_) {
    OPDOCK_CHECK(run_tasks(stretch.tasks, stretch.threads, workspaces_));
    if (stretch.control) OPDOCK_CHECK(stretch.control->run(stretch.inputs, stretch.outputs, state));
  }
  return {};
}

SizedProgram::SizedProgram(std::shared_ptr<const Program> program,
                           const std::vector<Index>& symbols)
    : program_(std::move(program)) {
  if (!program_) throw std::invalid_argument("there is no program");
  by_step_.resize(program_->steps.size());
  resize(symbols);
}

void SizedProgram::resize(const std::vector<Index>& symbols) {
  const bool is_first = needs_.empty();
  std::swap(table_, previous_table_);
  program_->formulas.evaluate(symbols, table_);
  bool must_arrange = is_first || has_changed(program_->byte_entries);
  const auto is_emptied_or_filled = [&](Index entry) {
    return (table_[entry] > 0) != (previous_table_[entry] > 0);
  };
  const std::vector<Index>& bytes = program_->byte_entries;
  if (is_first || std::any_of(bytes.begin(), bytes.end(), is_emptied_or_filled)) {
    find_running_steps();
    for (Index step = 0; step < length(by_step_); ++step) configure(step);
  } else {
    for (const Index step : program_->open_steps) must_arrange |= configure(step);
  }
  if (must_arrange) arrange();
}

bool SizedProgram::has_changed(const std::vector<Index>& entries) const {
  const auto differs = [&](Index entry) { return table_[entry] != previous_table_[entry]; };
  return std::any_of(entries.begin(), entries.end(), differs);
}

void SizedProgram::find_running_steps() {
  // `arguments_` is free meanwhile, and says which tensors are read.
  arguments_.assign(program_->tensor_count, false);
  std::fill_n(arguments_.begin(), program_->buffer_count, true);
  is_running_.assign(by_step_.size(), false);
  for (Index index = length(by_step_) - 1; index >= 0; --index) {
    const Step& step = program_->steps[index];
    for (Index output = 0; output < length(step.outputs); ++output) {
      is_running_[index] |=
          arguments_[step.outputs[output]] && table_[step.output_bytes[output]] > 0;
    }
    if (!is_running_[index]) continue;
    for (const Index tensor : step.inputs) arguments_[tensor] = true;
  }
}

bool SizedProgram::configure(Index index) {
  const Step& step = program_->steps[index];
  std::shared_ptr<const Launch>& held = by_step_[index];
  if (!is_running_[index]) held = nullptr;
  if (!is_running_[index] || (held && !has_changed(step.sizes))) return false;

  arguments_.clear();
  for (const Index entry : step.sizes) arguments_.push_back(table_[entry]);
  auto launch = std::make_shared<Launch>();
  launch->work = step.recipe.make(arguments_.data());
  launch->step = {program_, &step};
  if (const Kernel* kernel = launch->work.kernel.get()) {
    if (step.inputs.size() != kernel->inputs().size() || step.outputs.size() != 1) {
      throw std::invalid_argument("wrong number of inputs or outputs");
    }
    launch->shares = share_out(*kernel, kernel->workload().window, program_->threads);
  }
  const bool fits_in = held && chains_.empty() && needs_the_same(*held, *launch);
  held = std::move(launch);
  if (fits_in) launches_[positions_[index]] = held.get();
  return !fits_in;
}

void SizedProgram::arrange() {
  launches_.clear();
  positions_.clear();
  for (const auto& launch : by_step_) {
    positions_.push_back(length(launches_));
    if (launch) launches_.push_back(launch.get());
  }
  const Launches unchained = program_->threads > 1 ? launches_ : Launches{};
  chains_ = form_chains(*program_, table_, launches_);
  find_needs(launches_);
  if (!still_fits()) lay_out(unchained);
  find_upcoming_weights();

  for (Index index = 0; index < length(program_->constants); ++index) {
    const Need& need = needs_[program_->buffer_count + index];
    validate_buffer(program_->constants[index], {1, need.block.bytes, need.alignment})
        .throw_if_error();
  }
}

void SizedProgram::find_upcoming_weights() {
  upcoming_weights_.assign(launches_.size() * threads_, nullptr);
  for (Index position = length(launches_) - 1; position > 0; --position) {
    const Launch& next = *launches_[position];
    for (Index member = 0; member < threads_; ++member) {
      const bool takes_part = member < length(next.shares);
      const void* own =
          takes_part ? next.work.kernel->first_weights(next.shares[member].front()) : nullptr;
      const Index place = position * threads_ + member;
      upcoming_weights_[place - threads_] = own ? own : upcoming_weights_[place];
    }
  }
}

void SizedProgram::find_needs(const Launches& launches) {
  // There is always one, which tells a program that has been sized from one that has not.
  needs_.assign(program_->tensor_count + 1, {});
  threads_ = 1;
  workspace_stride_ = input_count_ = control_count_ = 0;
  cycles_ = 0;
  for (Index position = 0; position < length(launches); ++position) {
    const Launch& launch = *launches[position];
    const Kernel* kernel = launch.work.kernel.get();
    const auto use = [&](Index tensor, const Extent& extent) -> Need& {
      Need& need = needs_[tensor];
      need.block = {greater(need.block.bytes, extent.bytes()),
                    need.block.first < 0 ? position : need.block.first, position};
      need.alignment = greater(need.alignment, extent.alignment);
      return need;
    };
    const Step& step = *launch.step;
    for (Index input = 0; input < length(step.inputs); ++input) {
      use(step.inputs[input], kernel ? kernel->inputs()[input] : Extent{});
    }
    for (Index output = 0; output < length(step.outputs); ++output) {
      const Extent whole{1, greater(table_[step.output_bytes[output]], 0)};
      if (static_cast<double>(whole.bytes()) > kMostBytes) throw std::bad_alloc();
      use(step.outputs[output], kernel ? kernel->output() : whole).is_written = true;
    }

    cycles_ += kernel ? kernel->workload().cycles : launch.work.control->cycles();
    control_count_ += kernel == nullptr;
    if (kernel == nullptr) continue;
    threads_ = greater(threads_, length(launch.shares));
    input_count_ += length(step.inputs);
    const Index workspace = round_up(kernel->workload().workspace_bytes, kCacheLine);
    workspace_stride_ = greater(workspace_stride_, workspace);
  }
}

std::vector<Block> SizedProgram::scratch_blocks() const {
  std::vector<Block> blocks;
  for (Index tensor = program_->first_scratch_tensor(); tensor < program_->tensor_count; ++tensor) {
    blocks.push_back(needs_[tensor].block);
  }
  return blocks;
}

bool SizedProgram::still_fits() const {
  const Index first = program_->first_scratch_tensor();
  if (length(rooms_) != program_->tensor_count - first) return false;
  for (Index index = 0; index < length(rooms_); ++index) {
    const Block &room = rooms_[index], &block = needs_[first + index].block;
    if (block.bytes > room.bytes || block.first != room.first || block.last != room.last)
      return false;
  }
  return true;
}

void SizedProgram::lay_out(const Launches& unchained) {
  // A tensor that has just grown a little, as a decoder's do, will soon grow again.
  std::vector<Block> rooms = scratch_blocks();
  for (Index index = 0; index < length(rooms_); ++index) {
    const Index ample = rooms_[index].bytes + rooms_[index].bytes / 4;
    if (rooms[index].bytes > rooms_[index].bytes)
      rooms[index].bytes = greater(rooms[index].bytes, ample);
  }
  rooms_ = std::move(rooms);
  if (program_->threads == 1) {
    packing_ = pack_blocks(rooms_);
    return;
  }
  find_needs(unchained);
  const Index budget = pack_blocks(scratch_blocks()).bytes;
  find_needs(launches_);
  packing_ = pack_blocks_for_threads(rooms_, budget);
}

Index SizedProgram::scratch_bytes() const {
  return packing_.bytes + (workspace_stride_ > 0 ? kCacheLine + threads_ * workspace_stride_ : 0);
}

void SizedProgram::bind(const Buffer& scratch, const std::vector<Buffer>& buffers,
                        Binding& binding) const {
  const auto check = [](const Buffer& buffer, Index bytes, Index alignment, bool is_written) {
    validate_buffer(buffer, {1, bytes, alignment}).throw_if_error();
    if (is_written && !buffer.writable) throw std::invalid_argument("an output is read-only");
  };
  if (length(buffers) != program_->buffer_count)
    throw std::invalid_argument("wrong number of buffers");
  check(scratch, scratch_bytes(), alignof(double), scratch_bytes() > 0);
  for (Index tensor = 0; tensor < length(buffers); ++tensor) {
    const Need& need = needs_[tensor];
    check(buffers[tensor], need.block.bytes, need.alignment, need.is_written);
  }

  const Index first_scratch = program_->first_scratch_tensor();
  const auto buffer_of = [&](Index tensor) -> Buffer {
    if (tensor < length(buffers)) return buffers[tensor];
    if (tensor < first_scratch) return program_->constants[tensor - length(buffers)];
    return {scratch.data + packing_.offsets[tensor - first_scratch], needs_[tensor].block.bytes};
  };
  binding.addresses_.resize(input_count_);
  binding.stretches_.resize(control_count_ + 1);
  for (Binding::Stretch& stretch : binding.stretches_) {
    stretch.tasks.clear();
    stretch.inputs.clear();
    stretch.outputs.clear();
    stretch.threads = 1;
    stretch.control = nullptr;
  }
  const void** address = binding.addresses_.data();
  Binding::Stretch* stretch = binding.stretches_.data();
  for (Index position = 0; position < length(launches_); ++position) {
    const Launch* launch = launches_[position];
    const Step& step = *launch->step;
    if (const Kernel* kernel = launch->work.kernel.get()) {
      stretch->tasks.push_back({kernel,
                                {address, buffer_of(step.outputs[0]).data},
                                &launch->shares,
                                &upcoming_weights_[position * threads_]});
      stretch->threads = greater(stretch->threads, length(launch->shares));
      for (const Index tensor : step.inputs) *address++ = buffer_of(tensor).data;
    } else {
      for (const Index tensor : step.inputs) stretch->inputs.push_back(buffer_of(tensor));
      for (const Index tensor : step.outputs) stretch->outputs.push_back(buffer_of(tensor));
      stretch++->control = launch->work.control.get();
    }
  }

  std::byte* workspace = scratch.data + packing_.bytes;
  if (workspace_stride_ > 0) workspace += -reinterpret_cast<std::uintptr_t>(workspace) % kCacheLine;
  binding.workspaces_ = {workspace, workspace_stride_};
}

}  // namespace opdock
