#pragma once

#include "core/scheduler.hpp"
#include "program/launch.hpp"
#include "program/scratch.hpp"

namespace opdock {

/// A program's launches with the addresses of one run. It lasts until the program is resized.
class Binding {
 public:
  Status run(RunState& state) const;

 private:
  friend class SizedProgram;

  /// Kernels that one team runs, and then perhaps a branch or a loop.
  struct Stretch {
    std::vector<Task> tasks;
    Index threads = 1;
    const Control* control = nullptr;
    std::vector<Buffer> inputs;
    std::vector<Buffer> outputs;
  };

  std::vector<Stretch> stretches_;
  std::vector<const void*> addresses_;
  Workspaces workspaces_;
};

/// A program at one shape: its kernels configured and chained, and its scratch memory laid out.
/// It holds no address, so it serves any number of callers. A copy is cheap, and shares the
/// kernels.
class SizedProgram {
 public:
  /// Both throw std::invalid_argument if the sizes make no sense to a kernel.
  SizedProgram(std::shared_ptr<const Program> program, const std::vector<Index>& symbols);
  /// Configures only the kernels whose sizes change, and moves tensors only if one outgrows its
  /// room.
  void resize(const std::vector<Index>& symbols);

  /// The value of an entry of the formulas.
  Index size(Index entry) const { return table_.at(entry); }
  Index scratch_bytes() const;
  Index buffer_bytes(Index buffer) const { return needs_.at(buffer).block.bytes; }
  /// The kernels' rough cost on one core.
  double cycles() const { return cycles_; }
  const Launches& launches() const { return launches_; }

  /// Throws std::invalid_argument for buffers that the program cannot safely run on.
  void bind(const Buffer& scratch, const std::vector<Buffer>& buffers, Binding& binding) const;

 private:
  /// What the launches ask of one tensor.
  struct Need {
    Block block;
    Index alignment = 1;
    bool is_written = false;
  };

  bool has_changed(const std::vector<Index>& entries) const;
  void find_running_steps();
  /// Returns whether the step's needs are other than they were.
  bool configure(Index step);
  void arrange();
  void find_upcoming_weights();
  void find_needs(const Launches& launches);
  std::vector<Block> scratch_blocks() const;
  bool still_fits() const;
  void lay_out(const Launches& unchained);

  std::shared_ptr<const Program> program_;
  std::vector<Index> table_, previous_table_, arguments_;
  /// By step. One that does not run has no launch.
  std::vector<char> is_running_;
  std::vector<std::shared_ptr<const Launch>> by_step_;
  /// By step, where in `launches_` it is, as long as there are no chains.
  std::vector<Index> positions_;
  std::vector<std::shared_ptr<const Launch>> chains_;
  Launches launches_;
  /// By launch and then by thread.
  std::vector<const void*> upcoming_weights_;

  std::vector<Need> needs_;
  /// The room and the place of each tensor in scratch memory.
  std::vector<Block> rooms_;
  Packing packing_;
  Index threads_ = 1;
  Index workspace_stride_ = 0;
  Index input_count_ = 0;
  Index control_count_ = 0;
  double cycles_ = 0;
};

}  // namespace opdock
