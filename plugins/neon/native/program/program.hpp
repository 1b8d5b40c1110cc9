// A program is a partition's work, described once for all shapes.
//
// Its sizes are entries in a table of formulas, and each step has a recipe that makes its kernel
// from some of those. A SizedProgram is what comes of it for given values of the symbols.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/shares.hpp"
#include "program/formulas.hpp"

namespace opdock {

/// Memory that the caller lends for a run.
struct Buffer {
  std::byte* data = nullptr;
  Index bytes = 0;
  bool writable = true;
};

/// Refuses memory that is too small for `extent` or not aligned for it.
Status validate_buffer(const Buffer& buffer, const Extent& extent);

/// One of the limits in the settings, with the error for passing it.
struct Limit {
  Index most;
  std::string message;
};

/// What all the loops of one run share.
struct RunState {
  /// Called between turns, after every million cycles or so. It may throw to end the run.
  std::function<void()> poll;
  Index turns = 0;
  double cycles_since_poll = 0;
  /// Set within a loop, where no sizes have been checked in advance.
  const Limit* byte_limit = nullptr;
};

/// A branch or a loop: a step that runs programs of its own.
class Control {
 public:
  virtual ~Control() = default;
  virtual const char* name() const = 0;
  /// A rough cost on one core.
  virtual double cycles() const = 0;
  /// Gives a kernel's fault, if there is one. Throws if the buffers do not fit, or at a limit.
  virtual Status run(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs,
                     RunState& state) const = 0;
};

/// What a step does at one shape. It has a kernel with its shares, or else a control.
struct Work {
  std::shared_ptr<const Kernel> kernel;
  std::shared_ptr<const Control> control;
  std::vector<Share> shares = {};
};

struct Recipe {
  Index size_count = 0;
  /// From so many sizes. Throws std::invalid_argument if they make no sense.
  std::function<Work(const Index*)> make;
  /// Recipes with the same key make the same kernel of the same sizes, unless that key is empty.
  std::string key = {};
};

/// Operands are numbers of tensors, and sizes are entries in the table.
struct Step {
  Recipe recipe;
  std::vector<Index> sizes;
  std::vector<Index> inputs;
  std::vector<Index> outputs;
  /// A step whose outputs are all empty does not run.
  std::vector<Index> output_bytes;
  /// The first output, seen as an image.
  Index height = 0;
  Index width = 0;
  /// The number of its work. The layers of a deep model mostly repeat the same few, so steps with
  /// the same recipe and sizes share one.
  Index work = 0;
};

/// When steps are worth running together, band by band. See chaining.cpp.
struct ChainingRules {
  /// A thread's share of a smaller tensor stays in its second-level cache without help.
  Index large_bytes;
  /// The most that a chain's buffers and weights take together.
  Index band_bytes;
  Index most_stages;
  /// Enough to fill a few tiles.
  Index fewest_band_pixels = 48;
  /// The share by which a thread's work may grow, from rows that its neighbours compute too.
  double most_repeated_work = 0.06;

  static ChainingRules for_this_core();
};

/// Tensors are numbered: the caller's buffers, then the constants, then those in scratch memory.
/// Steps may write one tensor in turn, each updating it in place.
struct Program {
  Formulas formulas;
  std::vector<Step> steps;
  Index buffer_count = 0;
  std::vector<Buffer> constants;
  /// Keeps the constants' memory alive.
  std::shared_ptr<void> owner;
  Index threads = 1;
  ChainingRules chaining = ChainingRules::for_this_core();

  /// Checks the above and works out the rest. Throws std::invalid_argument.
  void complete();
  Index first_scratch_tensor() const { return buffer_count + length(constants); }

  Index tensor_count = 0;
  /// How many steps write each tensor.
  std::vector<Index> writer_counts;
  /// By work, the first step that has it.
  std::vector<Index> first_steps;
  /// Each work with each entry that it depends on, in the order of the works.
  std::vector<std::pair<Index, Index>> dependences;
  /// The distinct entries among the steps' `output_bytes`.
  std::vector<Index> byte_entries;
};

}  // namespace opdock
