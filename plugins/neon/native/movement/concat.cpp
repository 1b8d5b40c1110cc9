#include "movement/concat.hpp"

namespace opdock {

Status ConcatKernel::validate(const Config& config) {
  OPDOCK_REQUIRE(!config.part_bytes.empty(), "there is nothing to join");
  Index total = 0;
  for (const Index bytes : config.part_bytes) {
    OPDOCK_CHECK(validate_counts({bytes}));
    total += bytes;
  }
  return validate_sizes({config.rows, config.width, total});
}

void ConcatKernel::configure(Config config) {
  config_ = std::move(config);
  // A loop that appends configures one of these in each turn.
  inputs_.reserve(config_.part_bytes.size());
  offsets_.reserve(config_.part_bytes.size() + 1);
  offsets_.push_back(0);
  for (const Index bytes : config_.part_bytes) {
    inputs_.push_back({config_.rows, config_.width * bytes});
    offsets_.push_back(offsets_.back() + bytes);
  }
  output_ = {config_.rows, config_.width * offsets_.back()};
  workload_.window = {{0, config_.rows}, {0, length(inputs_)}};
  workload_.cycles = copy_cycles(output_.bytes());
  workload_.row_wise = true;
}

void ConcatKernel::run(const Operands& operands, const Window& window, const ThreadInfo&) const {
  // The parts take turns on a piece of the output while it is in the first-level cache.
  constexpr Index kPieceBytes = 8 * 1024;
  const Index pixel_bytes = offsets_.back();
  const Range pixels{window.rows.begin * config_.width, window.rows.end * config_.width};
  // Only a single row is appended to in place. Those of a chain may seem to start at one address.
  const bool appends = config_.rows == 1 && operands.inputs[0] == operands.result;
  for_each_piece(pixels, divide_up(kPieceBytes, pixel_bytes), [&](Range piece) {
    for (Index part = window.columns.begin; part < window.columns.end; ++part) {
      const Index bytes = config_.part_bytes[part];
      if (bytes == 0 || (appends && part == 0)) continue;
      copy_runs(operands.input<std::byte>(part) + piece.begin * bytes,
                operands.output<std::byte>() + piece.begin * pixel_bytes + offsets_[part],
                {piece.size(), bytes, pixel_bytes}, bytes);
    }
  });
}

}  // namespace opdock
