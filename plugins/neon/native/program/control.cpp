#include "program/control.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace opdock {
namespace {

constexpr double kLikelyTurns = 1000, kCyclesPerTurn = 200, kCyclesBetweenPolls = 1e6;
constexpr std::int64_t kLargestIn32Bits = 1 << 27;

void require(bool condition, const char* reason) {
  if (!condition) throw std::invalid_argument(reason);
}

void check(const Limit& limit, Index amount) {
  if (amount > limit.most) throw LoopError(limit.message);
}

bool is_true(const Buffer& condition) {
  require(condition.bytes >= 1, "the condition is empty");
  return condition.data[0] != std::byte{0};
}

/// `table` is room to work in.
bool fits(const Loop::Section& section, const std::vector<Index>& symbols,
          std::vector<Index>& table) {
  if (section.margins.empty()) return true;
  section.program->formulas.evaluate(symbols, table);
  const auto holds = [&](Index entry) { return table.at(entry) >= 0; };
  return std::all_of(section.margins.begin(), section.margins.end(), holds);
}

template <class Integer>
std::int64_t integer_at(const Buffer& buffer, Index position) {
  Integer value;
  std::memcpy(&value, buffer.data + bytes_of<Integer>(position), sizeof value);
  return value;
}

/// Returns whether every integer is one that this processor's sizes can follow.
bool read_symbols(const Loop::Read& read, const Buffer& buffer, std::vector<Index>& symbols) {
  require(buffer.bytes >= read.count * read.element_size, "a buffer is too small");
  for (Index position = 0; position < read.count; ++position) {
    const std::int64_t value = read.element_size == 8   ? integer_at<std::int64_t>(buffer, position)
                               : read.element_size == 4 ? integer_at<std::int32_t>(buffer, position)
                                                        : buffer.data[position] != std::byte{0};
    if (sizeof(Index) < 8 && (value < -kLargestIn32Bits || value > kLargestIn32Bits)) return false;
    symbols.at(read.first_symbol + position) = static_cast<Index>(value);
  }
  return true;
}

}  // namespace

Status Branch::run(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs,
                   RunState& state) const {
  require(!inputs.empty(), "a branch needs a condition");
  const SizedProgram& taken = is_true(inputs[0]) ? if_true_ : if_false_;
  std::vector<Buffer> buffers(inputs.begin() + 1, inputs.end());
  buffers.insert(buffers.end(), outputs.begin(), outputs.end());
  Storage scratch;
  if (state.byte_limit) check(*state.byte_limit, taken.scratch_bytes());
  scratch.reserve(taken.scratch_bytes());
  Binding binding;
  taken.bind(scratch.buffer(), buffers, binding);
  return binding.run(state);
}

/// The memory of one run of a loop, and its turns.
class Loop::Run {
 public:
  Run(const Loop& loop, const std::vector<Buffer>& inputs, Results& results, RunState& state,
      SizedSections& programs)
      : config_(loop.config_),
        carried_(loop.carried()),
        input_count_(length(inputs)),
        results_(results),
        state_(state),
        symbols_(config_.symbols),
        buffers_(inputs),
        programs_(programs),
        inner_programs_(config_.sections.size()),
        stores_(config_.sections.size()) {
    require(input_count_ >= carried_, "wrong number of inputs");
    programs_.resize(config_.sections.size());
    if (!programs_[0]) programs_[0] = loop.first_turn_;
    for (Index index = 0; index < length(stores_); ++index) {
      stores_[index].resize(config_.sections[index].output_bytes.size());
    }
    results_ = {};
    results_.values.resize(stores_.back().size());
    results_.bytes = config_.first_bytes;
    results_.bytes.resize(results_.values.size());
    results_.sizes.resize(1 + config_.output_sizes.size());
    std::copy(config_.first_sizes.begin(), config_.first_sizes.end(), results_.sizes.begin() + 1);
    for (Index index = 0; index < carried_; ++index) {
      const Index bytes = results_.bytes[index];
      require(bytes >= 0 && bytes <= inputs[index].bytes, "a buffer is too small");
      results_.values[index].reserve(bytes);
      if (bytes > 0) std::memcpy(results_.values[index].buffer().data, inputs[index].data, bytes);
    }
  }

  bool goes_on() const {
    if (!results_.is_finished) return false;
    if (config_.turns >= 0) return turns() < config_.turns;
    return is_true({results_.values[0].buffer().data, results_.bytes[0]});
  }

  Status take_turn() {
    buffers_.resize(input_count_);
    for (Index index = 0; index < carried_; ++index) {
      buffers_[index] = results_.values[index].buffer();
    }
    double cycles = kCyclesPerTurn;
    for (Index index = 0; index < length(programs_); ++index) {
      results_.is_finished = enter(config_.sections[index]);
      if (results_.is_finished && config_.sections[index].inner) OPDOCK_CHECK(run_inner(index));
      if (!results_.is_finished) return {};
      if (config_.sections[index].inner) continue;
      const SizedProgram& program = sized(index);
      cycles += program.cycles();
      if (index + 1 < length(programs_)) {
        place_intermediates(index);
      } else {
        count_turn(cycles);
        note_shapes(program);
        place_results(program);
      }
      reserve(scratch_, program.scratch_bytes());
      program.bind(scratch_.buffer(), buffers_, binding_);
      OPDOCK_CHECK(binding_.run(state_));
    }
    symbols_[0] = ++results_.sizes[0];
    for (Index index = 0; index < length(config_.next_sizes); ++index) {
      symbols_[1 + index] = programs_.back()->size(config_.next_sizes[index]);
    }
    return {};
  }

 private:
  Index turns() const { return results_.sizes[0]; }

  /// Returns whether the section fits this turn.
  bool enter(const Section& section) {
    for (const Read& read : section.reads) {
      if (!read_symbols(read, buffers_.at(read.input), symbols_)) return false;
    }
    return fits(section, symbols_, table_);
  }

  Status run_inner(Index index) {
    const Program& program = *config_.sections[index].program;
    const auto& [step, definitions] = *config_.sections[index].inner;
    program.formulas.evaluate(symbols_, table_);
    std::vector<Index> sizes;
    for (const Index entry : step.sizes) sizes.push_back(table_.at(entry));
    std::vector<Buffer> inputs;
    for (const Index tensor : step.inputs) {
      const Index constant = tensor - program.buffer_count;
      inputs.push_back(constant < 0 ? buffers_.at(tensor) : program.constants.at(constant));
    }
    Results made;
    OPDOCK_CHECK(
        from_recipe(step.recipe, sizes)->run(inputs, made, state_, inner_programs_[index]));
    results_.is_finished = made.is_finished;
    for (const auto& [symbol, at] : definitions) symbols_.at(symbol) = made.sizes.at(at);
    stores_[index] = std::move(made.values);
    for (const Storage& store : stores_[index]) buffers_.push_back(store.buffer());
    return {};
  }

  const SizedProgram& sized(Index index) {
    const Section& section = config_.sections[index];
    std::optional<SizedProgram>& program = programs_[index];
    if (program) {
      program->resize(symbols_);
    } else {
      program.emplace(section.program, symbols_);
    }
    return *program;
  }

  void count_turn(double cycles) {
    check(config_.turn_limit, ++state_.turns);
    state_.cycles_since_poll += cycles;
    if (state_.cycles_since_poll < kCyclesBetweenPolls) return;
    state_.cycles_since_poll = 0;
    state_.poll();
  }

  void note_shapes(const SizedProgram& last) {
    for (Index index = 0; index < length(config_.output_sizes); ++index) {
      const Index size = last.size(config_.output_sizes[index]);
      const bool is_of_a_later_row = index >= length(config_.first_sizes) && turns() > 0;
      if (is_of_a_later_row && results_.sizes[1 + index] != size) {
        throw LoopError(config_.uneven_rows);
      }
      results_.sizes[1 + index] = size;
    }
  }

  Index output_bytes(Index section, Index output) const {
    return greater(programs_[section]->size(config_.sections[section].output_bytes[output]), 0);
  }

  void place_intermediates(Index section) {
    for (Index index = 0; index < length(stores_[section]); ++index) {
      reserve(stores_[section][index], output_bytes(section, index));
      buffers_.push_back(stores_[section][index].buffer());
    }
  }

  void place_results(const SizedProgram& last) {
    for (Index index = 0; index < length(results_.values); ++index) {
      const Index made = output_bytes(length(stores_) - 1, index);
      Storage& value = results_.values[index];
      Index& bytes = results_.bytes[index];
      if (index >= carried_) {
        reserve(value, bytes + lesser(made, config_.byte_limit.most + 1), bytes);
        buffers_.push_back({value.buffer().data + bytes, made});
        bytes += made;
        continue;
      }
      const bool is_in_place = config_.is_in_place[index];
      reserve(value, last.buffer_bytes(index), bytes);  // the body may append to it
      Storage& next = is_in_place ? value : stores_.back()[index];
      reserve(next, made, is_in_place ? bytes : 0);
      buffers_[index] = value.buffer();
      buffers_.push_back(next.buffer());
      bytes = made;
      if (!is_in_place) std::swap(value, next);
    }
  }

  void reserve(Storage& storage, Index bytes, Index kept = 0) const {
    check(config_.byte_limit, bytes);
    storage.reserve(bytes, kept);
  }

  const Config& config_;
  const Index carried_;
  const Index input_count_;
  Results& results_;
  RunState& state_;
  std::vector<Index> symbols_, table_;
  /// The loop's inputs, and the outputs of this turn's sections so far.
  std::vector<Buffer> buffers_;
  SizedSections& programs_;
  /// Kept from turn to turn, for each section that is a loop.
  std::vector<SizedSections> inner_programs_;
  /// For each output of each section. Those of the last are the carried values' second stores.
  std::vector<std::vector<Storage>> stores_;
  Storage scratch_;
  Binding binding_;
};

Loop::Loop(Config config) : config_(std::move(config)) {
  require(!config_.sections.empty(), "there is no body");
  for (const Section& section : config_.sections) {
    require(section.program != nullptr, "there is no body");
    for (const Read& read : section.reads) {
      require(read.element_size == 1 || read.element_size == 4 || read.element_size == 8,
              "sizes must have 1, 4 or 8 bytes");
      require(read.count >= 0 && read.count <= length(config_.symbols), "too many sizes are read");
    }
  }
  require(length(config_.symbols) > length(config_.next_sizes), "the body has too few symbols");
  require(length(config_.is_in_place) == carried() &&
              carried() <= length(config_.sections.back().output_bytes) &&
              (config_.turns >= 0 || carried() > 0),
          "wrong number of carried values");
  require(!config_.sections.back().inner, "the last section is a loop");
  require(config_.first_sizes.size() <= config_.output_sizes.size(), "wrong number of sizes");
  const Section& first = config_.sections[0];
  std::vector<Index> table;
  const bool is_whole = config_.sections.size() == 1 && first.reads.empty();
  if (config_.turns != 0 && is_whole && fits(first, config_.symbols, table)) {
    first_turn_.emplace(first.program, config_.symbols);
  }
}

std::shared_ptr<const Loop> Loop::from_recipe(const Recipe& recipe,
                                              const std::vector<Index>& sizes) {
  require(recipe.make && length(sizes) == recipe.size_count, "wrong number of sizes");
  auto loop = std::dynamic_pointer_cast<const Loop>(recipe.make(sizes.data()).control);
  require(loop != nullptr, "the recipe is not a loop's");
  return loop;
}

double Loop::cycles() const {
  const double turns = config_.turns < 0 ? kLikelyTurns : static_cast<double>(config_.turns);
  return turns * ((first_turn_ ? first_turn_->cycles() : 0) + kCyclesPerTurn);
}

Status Loop::run(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs,
                 RunState& state) const {
  // Most of a mixture's experts are loops with no turns, which need no memory of their own.
  const bool only_carries = length(outputs) == carried() && length(inputs) >= carried();
  if (only_carries && config_.turns < 0 && !is_true(inputs[0])) {
    for (Index index = 0; index < carried(); ++index) {
      const Index bytes = config_.first_bytes[index];
      require(bytes >= 0 && bytes <= lesser(inputs[index].bytes, outputs[index].bytes),
              "a buffer is too small");
      if (bytes > 0) std::memcpy(outputs[index].data, inputs[index].data, bytes);
    }
    return {};
  }
  Results results;
  OPDOCK_CHECK(run(inputs, results, state));
  require(results.is_finished, "the body does not fit a turn");
  require(outputs.size() == results.values.size(), "wrong number of outputs");
  for (Index index = 0; index < length(outputs); ++index) {
    const Index bytes = results.bytes[index];
    require(bytes <= outputs[index].bytes, "a buffer is too small");
    if (bytes > 0) std::memcpy(outputs[index].data, results.values[index].buffer().data, bytes);
  }
  return {};
}

Status Loop::run(const std::vector<Buffer>& inputs, Results& results, RunState& state) const {
  SizedSections programs;
  return run(inputs, results, state, programs);
}

Status Loop::run(const std::vector<Buffer>& inputs, Results& results, RunState& state,
                 SizedSections& programs) const {
  Run run(*this, inputs, results, state, programs);
  // A fault or an exception ends the whole run, and so needs no restoring.
  const Limit* const outer = std::exchange(state.byte_limit, &config_.byte_limit);
  while (run.goes_on()) OPDOCK_CHECK(run.take_turn());
  state.byte_limit = outer;
  return {};
}

}  // namespace opdock
