#include "program/control.hpp"

#include <algorithm>

namespace opdock {
namespace {

constexpr double kLikelyTurns = 1000, kCyclesPerTurn = 200, kCyclesBetweenPolls = 1e6;

void require(bool condition, const char* reason) {
  if (!condition) throw std::invalid_argument(reason);
}

bool is_true(const Buffer& condition) {
  require(condition.bytes >= 1, "the condition is empty");
  return condition.data[0] != std::byte{0};
}

}  // namespace

Status Branch::run(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs,
                   RunState& state) const {
  require(!inputs.empty(), "a branch needs a condition");
  const SizedProgram& taken = is_true(inputs[0]) ? if_true_ : if_false_;
  std::vector<Buffer> buffers(inputs.begin() + 1, inputs.end());
  buffers.insert(buffers.end(), outputs.begin(), outputs.end());
  Storage scratch;
  scratch.reserve(taken.scratch_bytes());
  Binding binding;
  taken.bind(scratch.buffer(), buffers, binding);
  return binding.run(state);
}

Loop::Loop(Config config) : config_(std::move(config)) {
  require(config_.body != nullptr, "there is no body");
  require(length(config_.symbols) > length(config_.next_sizes), "the body has too few symbols");
  require(length(config_.is_in_place) == carried() && carried() <= length(config_.output_bytes) &&
              (config_.turns >= 0 || carried() > 0),
          "wrong number of carried values");
  std::vector<Index> table;
  if (config_.turns != 0 && fits(config_.symbols, table)) {
    first_turn_.emplace(config_.body, config_.symbols);
  }
}

bool Loop::fits(const std::vector<Index>& symbols, std::vector<Index>& table) const {
  if (config_.margins.empty()) return true;
  config_.body->formulas.evaluate(symbols, table);
  const auto holds = [&](Index entry) { return table.at(entry) >= 0; };
  return std::all_of(config_.margins.begin(), config_.margins.end(), holds);
}

void Loop::count_turn(double cycles, RunState& state) const {
  if (++state.turns > config_.turn_limit.most) throw LimitError(config_.turn_limit.message);
  state.cycles_since_poll += cycles + kCyclesPerTurn;
  if (state.cycles_since_poll < kCyclesBetweenPolls) return;
  state.cycles_since_poll = 0;
  state.poll();
}

double Loop::cycles() const {
  const double turns = config_.turns < 0 ? kLikelyTurns : static_cast<double>(config_.turns);
  return turns * ((first_turn_ ? first_turn_->cycles() : 0) + kCyclesPerTurn);
}

Status Loop::run(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs,
                 RunState& state) const {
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
  results = start(inputs);
  std::vector<Storage>& values = results.values;
  std::vector<Index>& bytes = results.bytes;
  std::vector<Index>& symbols = results.symbols;
  std::vector<Storage> spares(carried());
  std::vector<Buffer> buffers = inputs;
  buffers.resize(inputs.size() + values.size());
  Buffer* const outputs = buffers.data() + inputs.size();
  std::optional<SizedProgram> sized = first_turn_;
  std::vector<Index> table;
  Storage scratch;
  Binding binding;

  Index& turn = symbols[0];
  const auto goes_on = [&] {
    return config_.turns < 0 ? is_true({values[0].buffer().data, bytes[0]}) : turn < config_.turns;
  };
  for (; goes_on(); ++turn) {
    results.is_finished = fits(symbols, table);
    if (!results.is_finished) break;
    SizedProgram& body = sized.value();
    count_turn(body.cycles(), state);
    body.resize(symbols);
    reserve(scratch, body.scratch_bytes());
    for (Index index = 0; index < length(values); ++index) {
      const Index made = greater(body.size(config_.output_bytes[index]), 0);
      if (index >= carried()) {
        reserve(values[index], bytes[index] + lesser(made, config_.byte_limit.most + 1),
                bytes[index]);
        outputs[index] = {values[index].buffer().data + bytes[index], made};
        bytes[index] += made;
        continue;
      }
      const bool is_in_place = config_.is_in_place[index];
      reserve(values[index], body.buffer_bytes(index), bytes[index]);  // the body may append to it
      Storage& next = is_in_place ? values[index] : spares[index];
      reserve(next, made, is_in_place ? bytes[index] : 0);
      buffers[index] = values[index].buffer();
      outputs[index] = next.buffer();
      bytes[index] = made;
      if (!is_in_place) std::swap(values[index], next);
    }
    body.bind(scratch.buffer(), buffers, binding);
    OPDOCK_CHECK(binding.run(state));
    for (Index index = 0; index < length(config_.next_sizes); ++index) {
      symbols[1 + index] = body.size(config_.next_sizes[index]);
    }
  }
  return {};
}

Loop::Results Loop::start(const std::vector<Buffer>& inputs) const {
  require(length(inputs) >= carried(), "wrong number of inputs");
  Results results{std::vector<Storage>(config_.output_bytes.size()), config_.first_bytes,
                  config_.symbols};
  results.bytes.resize(results.values.size());
  for (Index index = 0; index < carried(); ++index) {
    const Index bytes = results.bytes[index];
    require(bytes >= 0 && bytes <= inputs[index].bytes, "a buffer is too small");
    results.values[index].reserve(bytes);
    if (bytes > 0) std::memcpy(results.values[index].buffer().data, inputs[index].data, bytes);
  }
  return results;
}

void Loop::reserve(Storage& storage, Index bytes, Index kept) const {
  if (bytes > config_.byte_limit.most) throw LimitError(config_.byte_limit.message);
  storage.reserve(bytes, kept);
}

}  // namespace opdock
