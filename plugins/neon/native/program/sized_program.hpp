#pragma once

#include "program/arrangement.hpp"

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
  /// Configures only the kernels whose sizes change, and keeps the arrangement if that admits them.
  void resize(const std::vector<Index>& symbols);

  /// The value of an entry of the formulas.
  Index size(Index entry) const { return table_.at(entry); }
  Index scratch_bytes() const { return arrangement_->scratch_bytes(); }
  Index buffer_bytes(Index buffer) const { return buffer_needs_.at(buffer).bytes; }
  /// The kernels' rough cost on one core.
  double cycles() const { return cycles_; }
  /// In the order in which they run.
  std::vector<const Work*> launches() const;

  /// Throws std::invalid_argument for buffers that the program cannot safely run on.
  void bind(const Buffer& scratch, const std::vector<Buffer>& buffers, Binding& binding) const;

 private:
  bool has_changed(Index entry) const { return table_[entry] != previous_table_[entry]; }
  std::vector<const Step*> running_steps() const;
  std::shared_ptr<const Work> configured(Index number);
  void arrange();

  std::shared_ptr<const Program> program_;
  std::vector<Index> table_, previous_table_, arguments_;
  Works works_;
  /// By work, so that their sum does not have to visit every kernel.
  std::vector<double> work_cycles_;
  std::shared_ptr<const Arrangement> arrangement_;
  std::vector<Need> buffer_needs_;
  double cycles_ = 0;
};

}  // namespace opdock
