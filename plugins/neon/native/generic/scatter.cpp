#include "generic/scatter.hpp"

namespace opdock {
namespace {

constexpr const char* kFault = "an index of a Scatter is out of range";

}  // namespace

Status ScatterKernel::validate_scatter(const Combine& combine, Index element_size,
                                       Index index_size) {
  OPDOCK_CHECK(validate_element_size(element_size));
  OPDOCK_REQUIRE(!combine || (combine->input_sizes == std::vector<Index>(2, element_size) &&
                              combine->output_size == element_size),
                 "the loop does not combine two elements");
  return validate_index_size(index_size);
}

void ScatterKernel::configure_scatter(Combine combine, Index element_size, Index index_size,
                                      Index elements, Index indices, Index updates) {
  combine_ = std::move(combine);
  const Index alignment = combine_ ? element_size : 1;
  output_ = {elements, element_size, alignment};
  inputs_ = {output_, {indices, index_size, index_size}, {updates, element_size, alignment}};
  workload_.window = {{0, 1}};
  workload_.cycles = copy_cycles(output_.bytes() + inputs_[2].bytes()) + 8.0 * indices;
}

void ScatterKernel::copy_tensor(const Operands& operands) const {
  if (operands.result == operands.inputs[0]) return;
  std::memcpy(operands.result, operands.inputs[0], output_.bytes());
}

void ScatterKernel::update(const Operands& operands, Index first, Index count,
                           Index position) const {
  const Index bytes = output_.row_bytes;
  const std::byte* updates = operands.input<std::byte>(2) + first * bytes;
  std::byte* target = operands.output<std::byte>() + position * bytes;
  if (!combine_) return with_copier(count * bytes, [&](auto copy) { copy(target, updates); });
  const void* const sources[] = {target, updates};
  combine_->run(sources, count, target);
}

Status ScatterItemsKernel::validate(const Config& config) {
  const auto& [combine, element_size, lengths, item_size, count, index_size, from_end] = config;
  OPDOCK_CHECK(validate_scatter(combine, element_size, index_size));
  OPDOCK_CHECK(validate_sizes(lengths));
  OPDOCK_CHECK(validate_sizes({product(lengths), item_size}));
  return validate_counts({count, item_size});
}

void ScatterItemsKernel::configure(Config config) {
  config_ = std::move(config);
  const auto& [combine, element_size, lengths, item_size, count, index_size, from_end] = config_;
  configure_scatter(combine, element_size, index_size, product(lengths) * item_size,
                    count * length(lengths), count * item_size);
}

void ScatterItemsKernel::run(const Operands& operands, const Window&,
                             const ThreadInfo& thread) const {
  const Index item_size = config_.item_size, depth = length(config_.lengths);
  with_indices(operands.inputs[1], index_size(), [&](auto* indices) {
    const auto position = [&](Index item) {
      return position_among(config_.lengths, indices + item * depth, config_.from_end);
    };
    for (Index item = 0; item < config_.count; ++item) {
      if (position(item) == kOutOfRange) return thread.fault->store(kFault);
    }
    copy_tensor(operands);
    for (Index item = 0; item < config_.count; ++item) {
      update(operands, item * item_size, item_size, position(item) * item_size);
    }
  });
}

Status ScatterElementsKernel::validate(const Config& config) {
  OPDOCK_CHECK(validate_scatter(config.combine, config.element_size, config.index_size));
  OPDOCK_CHECK(validate_sizes(config.shape));
  return ElementIndices{config.shape, config.index_shape, config.axis}.validate();
}

void ScatterElementsKernel::configure(Config config) {
  indices_ = {std::move(config.shape), std::move(config.index_shape), config.axis};
  const Index count = product(indices_.shape);
  configure_scatter(std::move(config.combine), config.element_size, config.index_size,
                    product(indices_.tensor_shape), count, count);
}

void ScatterElementsKernel::run(const Operands& operands, const Window&,
                                const ThreadInfo& thread) const {
  const Index rows = inputs_[1].rows == 0 ? 0 : inputs_[1].rows / indices_.shape.back();
  with_indices(operands.inputs[1], index_size(), [&](auto* indices) {
    for (Index row = 0; row < rows; ++row) {
      if (!indices_.for_each_in_row(indices, row, [](Index, Index) {})) {
        return thread.fault->store(kFault);
      }
    }
    copy_tensor(operands);
    // Updates of neighbouring elements are made together, as when an index is repeated along a row.
    Index first = 0, start = 0, count = 0;
    const auto put = [&](Index at, Index position) {
      if (position != start + count) {
        if (count > 0) update(operands, first, count, start);
        first = at, start = position, count = 0;
      }
      ++count;
    };
    for (Index row = 0; row < rows; ++row) indices_.for_each_in_row(indices, row, put);
    if (count > 0) update(operands, first, count, start);
  });
}

}  // namespace opdock
