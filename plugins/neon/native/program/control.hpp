// Branches and loops. The buffers of a body's program are its inputs and then its outputs.
#pragma once

#include <optional>
#include <string>

#include "program/sized_program.hpp"
#include "program/storage.hpp"

namespace opdock {

/// A loop has passed one of the limits in the settings, or stacks rows of different shapes.
struct LoopError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The first input, a bool, picks a program. That gets the other inputs and writes the outputs.
class Branch final : public Control {
 public:
  struct Config {
    std::shared_ptr<const Program> if_true;
    std::vector<Index> true_symbols;
    std::shared_ptr<const Program> if_false;
    std::vector<Index> false_symbols;
  };

  explicit Branch(const Config& config)
      : if_true_(config.if_true, config.true_symbols),
        if_false_(config.if_false, config.false_symbols) {}

  const char* name() const override { return "branch"; }
  double cycles() const override { return (if_true_.cycles() + if_false_.cycles()) / 2; }
  Status run(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs,
             RunState& state) const override;

 private:
  SizedProgram if_true_;
  SizedProgram if_false_;
};

/// Runs its body as `opdock.ops.While` says, in the parts that `opdock.Section` describes.
///
/// Each carried value has two stores, which change places after every turn, or just one if the
/// body updates it in place. The body is resized for each turn, which costs little unless the
/// sizes of its tensors change.
class Loop final : public Control {
 public:
  /// The `count` integers of an input become the symbols from `first_symbol` on.
  struct Read {
    Index input;
    Index element_size;
    Index first_symbol;
    Index count;
  };
  /// A loop whose results' sizes are not known until it has run. It is a section of its own.
  struct Inner {
    /// Its sizes are entries in the table of the section's program, and its inputs are tensors.
    Step step;
    /// Each symbol that it defines, with the position of its value in `Results::sizes`.
    std::vector<std::pair<Index, Index>> definitions;
  };
  struct Section {
    /// With an inner loop, it has only formulas and constants.
    std::shared_ptr<const Program> program;
    std::vector<Read> reads;
    /// Entries in the program's table: sizes of which none is negative in a turn that the body
    /// fits, and the bytes of each output.
    std::vector<Index> margins;
    std::vector<Index> output_bytes;
    std::optional<Inner> inner;
  };
  struct Config {
    std::vector<Section> sections;
    /// For the first turn. The turn itself comes first, and then the sizes that change.
    std::vector<Index> symbols;
    /// Entries in the last section's table: the next value of each size that changes,
    std::vector<Index> next_sizes;
    /// and the shapes of the carried outputs and then of the stacked ones, if the caller needs
    /// them.
    std::vector<Index> output_sizes;
    /// As many of those as the carried values have, at the start.
    std::vector<Index> first_sizes;
    /// For each carried value, its bytes at the start, and whether it is updated in place.
    std::vector<Index> first_bytes;
    std::vector<bool> is_in_place;
    /// If negative, the loop goes on while its first carried value is true.
    Index turns;
    Limit turn_limit;
    Limit byte_limit;
    /// The error for rows whose shapes differ.
    std::string uneven_rows;
  };
  struct Results {
    /// The carried values, and then the stacked ones.
    std::vector<Storage> values;
    std::vector<Index> bytes;
    /// The number of turns, and the `output_sizes` of the last. With no turn, a row's are zero.
    std::vector<Index> sizes;
    /// If not, the loop has stopped at a turn that the body does not fit.
    bool is_finished = true;
  };

  explicit Loop(Config config);
  static std::shared_ptr<const Loop> from_recipe(const Recipe& recipe,
                                                 const std::vector<Index>& sizes);

  const char* name() const override { return "loop"; }
  double cycles() const override;
  Status run(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs,
             RunState& state) const override;
  /// The same, for a caller who cannot know how large the outputs will be.
  Status run(const std::vector<Buffer>& inputs, Results& results, RunState& state) const;

 private:
  class Run;
  /// For each section, its program as the latest turn has sized it.
  using SizedSections = std::vector<std::optional<SizedProgram>>;

  Status run(const std::vector<Buffer>& inputs, Results& results, RunState& state,
             SizedSections& programs) const;
  Index carried() const { return length(config_.first_bytes); }

  Config config_;
  /// A body of one section, in the first turn. Sizes need make no sense for a turn that is not run.
  std::optional<SizedProgram> first_turn_;
};

}  // namespace opdock
