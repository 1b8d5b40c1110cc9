#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "core/status.hpp"
#include "core/window.hpp"

namespace opdock {

/// The memory of one operand, seen as equal rows with no gaps between them.
struct Extent {
  Index rows = 0;
  Index row_bytes = 0;
  Index alignment = 1;

  Index bytes() const { return rows * row_bytes; }
};

/// Where the operands of one run are. A kernel holds no address, so many callers can share it.
struct Operands {
  const void* const* inputs;
  void* result;

  template <class T>
  const T* input(Index index = 0) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <class T>
  T* output() const {
    return static_cast<T*>(result);
  }
};

/// What the thread that runs a window lends to the kernel.
struct ThreadInfo {
  /// Private memory of Workload::workspace_bytes that starts on a cache line.
  std::byte* workspace = nullptr;
  /// Whether the workspace is as the same kernel left it, after another window of the same run.
  bool resumes = false;
  /// Where a kernel says what is wrong with the values of an input. The run goes on, then fails.
  std::atomic<const char*>* fault = nullptr;
  /// The `first_weights` of the next window that this thread is due to run, for a kernel to
  /// prefetch as its own run out. Null if that is not known, or if they follow this window's.
  const void* upcoming_weights = nullptr;

  template <class T>
  T* workspace_as() const {
    return reinterpret_cast<T*>(workspace);
  }
};

/// What `configure` tells the scheduler.
struct Workload {
  Window window;
  /// A rough cost of the whole window on one core, which decides how many threads share it.
  double cycles = 0;
  Index workspace_bytes = 0;
  /// The packed weights that every row reads.
  Index weight_bytes = 0;
  /// Whether threads had better share out the columns, as when weights outweigh the input.
  bool split_columns = false;
  /// Windows are cheapest when their rows are cut at multiples of this.
  Index row_step = 1;
  /// Whether the window's rows are the output's rows, and `input_rows` tells all that they read.
  /// Such a kernel can be a stage of a ChainKernel.
  bool row_wise = false;
};

/// One operation on fixed shapes, with any number of inputs and one output.
///
/// Besides the virtual members, a kernel has a `Config` struct, a
/// `static Status validate(const Config&)`, and a `void configure(Config)` that takes what
/// `validate` accepted and fills in the protected members. It never changes after that.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual const char* name() const = 0;

  /// Writes the part of the output that `window` stands for, and nothing else. Any sub-window
  /// of `workload().window` will do, unless it is empty. Never throws and never allocates.
  virtual void run(const Operands& operands, const Window& window,
                   const ThreadInfo& thread) const = 0;

  /// The rows of an input that the given rows of the output read. Only for row-wise kernels.
  virtual Range input_rows(Index /*input*/, Range output_rows) const { return output_rows; }

  /// Where a sub-window starts to read weights that come from memory in one sweep, if it does.
  virtual const void* first_weights(const Window&) const { return nullptr; }

  /// The part of `workload().cycles` that a sub-window takes.
  virtual double cycles(const Window& window) const {
    return workload_.cycles * window.area() / workload_.window.area();
  }

  const std::vector<Extent>& inputs() const { return inputs_; }
  const Extent& output() const { return output_; }
  const Workload& workload() const { return workload_; }

 protected:
  std::vector<Extent> inputs_;
  Extent output_;
  Workload workload_;
};

/// Validates and configures a kernel. Throws std::invalid_argument with the reason of a refusal.
template <class ConcreteKernel>
std::shared_ptr<Kernel> make_kernel(typename ConcreteKernel::Config config) {
  ConcreteKernel::validate(config).throw_if_error();
  auto kernel = std::make_shared<ConcreteKernel>();
  kernel->configure(std::move(config));
  return kernel;
}

}  // namespace opdock
