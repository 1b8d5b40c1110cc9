#include "program/sized_program.hpp"

#include <algorithm>

namespace opdock {
namespace {

double cycles_of(const Work& work) {
  return work.kernel ? work.kernel->workload().cycles : work.control->cycles();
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
  resize(symbols);
}

void SizedProgram::resize(const std::vector<Index>& symbols) {
  std::swap(table_, previous_table_);
  program_->formulas.evaluate(symbols, table_);
  const auto is_emptied_or_filled = [&](Index entry) {
    return (table_[entry] > 0) != (previous_table_[entry] > 0);
  };
  const std::vector<Index>& bytes = program_->byte_entries;
  bool must_arrange =
      !arrangement_ || std::any_of(bytes.begin(), bytes.end(), is_emptied_or_filled);
  Index latest = -1;
  for (const auto& [number, entry] : program_->dependences) {
    if (!arrangement_ || number == latest || !has_changed(entry) || !works_[number]) continue;
    latest = number;
    const std::shared_ptr<const Work> former = std::move(works_[number]);
    if (must_arrange) continue;
    works_[number] = configured(number);
    work_cycles_[number] = cycles_of(*works_[number]);
    must_arrange = !arrangement_->admits(table_, number, *former, *works_[number]);
  }
  if (must_arrange) {
    arrange();
  } else if (latest < 0) {
    return;
  }
  arrangement_->find_buffer_needs(table_, works_, buffer_needs_);
  cycles_ = 0;
  for (Index number = 0; number < length(works_); ++number) {
    cycles_ += work_cycles_[number] * static_cast<double>(arrangement_->launch_count(number));
  }
}

/// A step runs if it has an output that is not empty, and that is the caller's or is read.
std::vector<const Step*> SizedProgram::running_steps() const {
  std::vector<char> is_read(program_->tensor_count, false);
  std::fill_n(is_read.begin(), program_->buffer_count, true);
  std::vector<const Step*> running;
  for (auto step = program_->steps.rbegin(); step != program_->steps.rend(); ++step) {
    bool runs = false;
    for (Index output = 0; output < length(step->outputs); ++output) {
      runs |= is_read[step->outputs[output]] && table_[step->output_bytes[output]] > 0;
    }
    if (!runs) continue;
    running.push_back(&*step);
    for (const Index tensor : step->inputs) is_read[tensor] = true;
  }
  std::reverse(running.begin(), running.end());
  return running;
}

std::shared_ptr<const Work> SizedProgram::configured(Index number) {
  const Step& step = program_->steps[program_->first_steps[number]];
  arguments_.clear();
  for (const Index entry : step.sizes) arguments_.push_back(table_[entry]);
  auto work = std::make_shared<Work>(step.recipe.make(arguments_.data()));
  if (const Kernel* kernel = work->kernel.get()) {
    if (step.inputs.size() != kernel->inputs().size() || step.outputs.size() != 1) {
      throw std::invalid_argument("wrong number of inputs or outputs");
    }
    work->shares = share_out(*kernel, kernel->workload().window, program_->threads);
  }
  return work;
}

void SizedProgram::arrange() {
  std::vector<const Step*> steps = running_steps();
  Works works(program_->first_steps.size());
  works_.resize(works.size());
  for (const Step* step : steps) {
    const Index number = step->work;
    if (!works[number]) works[number] = works_[number] ? works_[number] : configured(number);
  }
  works_ = std::move(works);
  arrangement_ = std::make_shared<Arrangement>(*program_, table_, std::move(steps), works_,
                                               arrangement_.get());
  work_cycles_.clear();
  for (const auto& work : works_) work_cycles_.push_back(work ? cycles_of(*work) : 0);
}

std::vector<const Work*> SizedProgram::launches() const {
  std::vector<const Work*> works;
  for (const auto& launch : arrangement_->launches()) works.push_back(works_[launch.work].get());
  return works;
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
    const Need& need = buffer_needs_[tensor];
    check(buffers[tensor], need.bytes, need.alignment, need.is_written);
  }

  const Index first_scratch = program_->first_scratch_tensor();
  const auto buffer_of = [&](Index tensor) -> Buffer {
    if (tensor < length(buffers)) return buffers[tensor];
    if (tensor < first_scratch) return program_->constants[tensor - length(buffers)];
    return arrangement_->in_scratch(scratch.data, tensor);
  };
  binding.addresses_.resize(arrangement_->tensors().size());
  binding.stretches_.resize(arrangement_->control_count() + 1);
  for (Binding::Stretch& stretch : binding.stretches_) {
    stretch.tasks.clear();
    stretch.inputs.clear();
    stretch.outputs.clear();
    stretch.threads = 1;
    stretch.control = nullptr;
  }
  const void** address = binding.addresses_.data();
  Binding::Stretch* stretch = binding.stretches_.data();
  const std::vector<Arrangement::Launch>& launches = arrangement_->launches();
  if (binding.stretches_.size() == 1) stretch->tasks.reserve(launches.size());
  const Index* tensor = arrangement_->tensors().data();
  for (Index position = 0; position < length(launches); ++position) {
    const auto [number, input_count, output_count] = launches[position];
    const Work& work = *works_[number];
    if (const Kernel* kernel = work.kernel.get()) {
      const void** inputs = address;
      for (Index at = 0; at < input_count; ++at) *address++ = buffer_of(*tensor++).data;
      stretch->tasks.push_back({kernel,
                                {inputs, buffer_of(*tensor++).data},
                                &work.shares,
                                arrangement_->upcoming_weights(position)});
      stretch->threads = greater(stretch->threads, length(work.shares));
    } else {
      for (Index at = 0; at < input_count; ++at) stretch->inputs.push_back(buffer_of(*tensor++));
      for (Index at = 0; at < output_count; ++at) stretch->outputs.push_back(buffer_of(*tensor++));
      stretch++->control = work.control.get();
    }
  }
  binding.workspaces_ = arrangement_->workspaces(scratch.data);
}

}  // namespace opdock
