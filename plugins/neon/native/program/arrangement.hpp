// An arrangement is the order in which a program's works run, and the places of their tensors.
//
// To make one takes a pass over every step. That is slow for a decoder, which meets a new shape
// with every token, just after its weights have pushed the program out of the processor's caches.
// So an arrangement leaves tensors room to grow, and serves for as long as the works that change
// still fit in. What a run needs of it lies in flat arrays, which memory delivers quickly.
#pragma once

#include "core/scheduler.hpp"
#include "program/program.hpp"
#include "program/scratch.hpp"

namespace opdock {

/// The works of a program at one shape, by their numbers. One that no running step has is null.
using Works = std::vector<std::shared_ptr<const Work>>;

/// What is asked of one tensor's memory.
struct Need {
  Index bytes = 0;
  Index alignment = 1;
  bool is_written = false;
};

class Arrangement {
 public:
  /// A step that runs, or a chain of them.
  struct Launch {
    Index work;
    Index input_count;
    Index output_count;
  };

  /// `steps` are those that run, and `table` has the values of the program's formulas. The chains
  /// that it forms are added to `works`. Tensors stay where `earlier` had them, if they all fit.
  Arrangement(const Program& program, const std::vector<Index>& table,
              std::vector<const Step*> steps, Works& works, const Arrangement* earlier);

  /// Whether `work` can stand in for `former`, which had the same number.
  bool admits(const std::vector<Index>& table, Index number, const Work& former,
              const Work& work) const;
  /// One for each of the caller's buffers.
  void find_buffer_needs(const std::vector<Index>& table, const Works& works,
                         std::vector<Need>& needs) const;

  const std::vector<Launch>& launches() const { return launches_; }
  /// The inputs and then the outputs of each launch in turn.
  const std::vector<Index>& tensors() const { return tensors_; }
  /// How many launches share this work.
  Index launch_count(Index work) const { return launch_counts_[work]; }
  Index control_count() const { return control_count_; }
  /// For each thread, the first weights that it reads after a launch.
  const void* const* upcoming_weights(Index position) const {
    return &upcoming_weights_[position * threads_];
  }

  Index scratch_bytes() const;
  Buffer in_scratch(std::byte* scratch, Index tensor) const {
    const Index index = tensor - program_.first_scratch_tensor();
    return {scratch + packing_.offsets[index], rooms_[index].bytes};
  }
  Workspaces workspaces(std::byte* scratch) const;

 private:
  /// A slot is the position of an operand among a work's inputs and outputs.
  struct BufferUse {
    Index buffer;
    Index work;
    Index slot;
  };

  Need need_of(const std::vector<Index>& table, Index number, const Work& work, Index slot) const;
  std::vector<Block> scratch_blocks(const std::vector<Index>& table,
                                    const std::vector<const Step*>& steps,
                                    const Works& works) const;
  bool holds(const std::vector<Block>& blocks) const;
  void list_launches(const std::vector<Index>& table, const std::vector<const Step*>& steps,
                     const Works& works);
  void find_upcoming_weights(const Works& works);

  const Program& program_;
  bool has_chains_;
  std::vector<Launch> launches_;
  std::vector<Index> tensors_;
  std::vector<BufferUse> buffer_uses_;
  std::vector<const void*> upcoming_weights_;
  /// By work.
  std::vector<Index> launch_counts_, first_slots_;
  /// For each slot of each work, the most that all of its tensors there can give.
  std::vector<Need> slot_limits_;

  /// The room and the place of each tensor in scratch memory.
  std::vector<Block> rooms_;
  Packing packing_;
  Index threads_ = 1;
  Index workspace_stride_ = 0;
  Index control_count_ = 0;
};

}  // namespace opdock
