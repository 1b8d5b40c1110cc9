#include "movement/gather.hpp"

namespace opdock {
namespace {

constexpr const char* kFault = "an index of a Gather is out of range";

}  // namespace

Status GatherKernel::validate(const Config& config) {
  const auto& [batch, outer, lengths, item_bytes, count, index_size, from_end] = config;
  OPDOCK_CHECK(validate_index_size(index_size));
  OPDOCK_CHECK(validate_sizes({batch, outer, count, item_bytes}));
  OPDOCK_CHECK(validate_counts(lengths));
  return validate_counts({batch, outer, product(lengths), item_bytes});
}

void GatherKernel::configure(Config config) {
  config_ = std::move(config);
  const auto& [batch, outer, lengths, item_bytes, count, index_size, from_end] = config_;
  inputs_ = {{batch * outer, product(lengths) * item_bytes},
             {batch * count, length(lengths) * index_size, index_size}};
  output_ = {batch * outer * count, item_bytes};
  workload_.window = {{0, output_.rows}};
  workload_.cycles = copy_cycles(output_.bytes()) + 4.0 * output_.rows;
  workload_.row_wise = outer == 1;
}

Range GatherKernel::input_rows(Index input, Range items) const {
  return input == 0 ? Range{0, inputs_[0].rows} : items;
}

void GatherKernel::run(const Operands& operands, const Window& window,
                       const ThreadInfo& thread) const {
  const Index item_bytes = config_.item_bytes, count = config_.count;
  const Index depth = length(config_.lengths);
  const auto gather = [&](auto* all_indices, auto copy) {
    for_each_image(window.rows, count, [&](Index table, Range items) {
      const std::byte* source = operands.input<std::byte>() + table * inputs_[0].row_bytes;
      std::byte* target = operands.output<std::byte>() + table * count * item_bytes;
      const auto* indices = all_indices + table / config_.outer * count * depth;
      // All is captured by value, since a store of bytes could change what a reference is to.
      const auto take_all = [=](auto position_of) {
        for (Index item = items.begin; item < items.end; ++item) {
          const Index position = position_of(item);
          if (position == kOutOfRange) return false;
          copy(target + item * item_bytes, source + position * item_bytes);
        }
        return true;
      };
      const auto along = [=, size = depth == 1 ? config_.lengths[0] : 0,
                          from_end = config_.from_end](Index item) {
        return position_along(size, indices[item], from_end);
      };
      const auto among = [&](Index item) {
        return position_among(config_.lengths, indices + item * depth, config_.from_end);
      };
      if (!(depth == 1 ? take_all(along) : take_all(among))) thread.fault->store(kFault);
    });
  };
  with_indices(operands.inputs[1], config_.index_size, [&](auto* indices) {
    with_copier(item_bytes, [&](auto copy) { gather(indices, copy); });
  });
}

Status GatherElementsKernel::validate(const Config& config) {
  OPDOCK_CHECK(validate_element_size(config.element_size));
  OPDOCK_CHECK(validate_index_size(config.index_size));
  OPDOCK_CHECK(validate_sizes(config.index_shape));
  return ElementIndices{config.shape, config.index_shape, config.axis}.validate();
}

void GatherElementsKernel::configure(Config config) {
  indices_ = {std::move(config.shape), std::move(config.index_shape), config.axis};
  element_size_ = config.element_size;
  index_size_ = config.index_size;
  const Index count = product(indices_.shape);
  inputs_ = {{1, product(indices_.tensor_shape) * element_size_},
             {count, index_size_, index_size_}};
  output_ = {count, element_size_};
  workload_.window = {{0, indices_.rows()}};
  workload_.cycles = 4.0 * static_cast<double>(count);
}

void GatherElementsKernel::run(const Operands& operands, const Window& window,
                               const ThreadInfo& thread) const {
  const std::byte* source = operands.input<std::byte>();
  std::byte* target = operands.output<std::byte>();
  const Index bytes = element_size_;
  const auto gather = [&](auto* indices, auto copy) {
    const auto take = [=](Index at, Index position) {
      copy(target + at * bytes, source + position * bytes);
    };
    for (Index row = window.rows.begin; row < window.rows.end; ++row) {
      if (!indices_.for_each_in_row(indices, row, take)) return thread.fault->store(kFault);
    }
  };
  with_indices(operands.inputs[1], index_size_, [&](auto* indices) {
    with_copier(bytes, [&](auto copy) { gather(indices, copy); });
  });
}

}  // namespace opdock
