#pragma once

#include "core/kernel.hpp"

namespace opdock {

/// A kernel whose `configure` picks and configures another one for the sizes at hand, and which
/// then is that kernel in every respect.
class ChoosingKernel : public Kernel {
 public:
  const char* name() const final { return chosen_->name(); }
  void run(const Operands& operands, const Window& window, const ThreadInfo& thread) const final {
    chosen_->run(operands, window, thread);
  }
  Range input_rows(Index input, Range rows) const final { return chosen_->input_rows(input, rows); }

 protected:
  void choose(std::shared_ptr<const Kernel> kernel) {
    chosen_ = std::move(kernel);
    inputs_ = chosen_->inputs();
    output_ = chosen_->output();
    workload_ = chosen_->workload();
  }

  /// `validate` has made sure that the chosen kernel takes `config`.
  template <class Chosen>
  void choose(typename Chosen::Config config) {
    auto kernel = std::make_shared<Chosen>();
    kernel->configure(std::move(config));
    choose(std::move(kernel));
  }

 private:
  std::shared_ptr<const Kernel> chosen_;
};

}  // namespace opdock
