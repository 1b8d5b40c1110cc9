#include "generic/elementwise.hpp"

#include "core/broadcast.hpp"

namespace opdock {
namespace {

constexpr Index kBlockElements = 512;
constexpr Index kBlockBytes = bytes_of<double>(kBlockElements);

std::vector<Index> input_shape(const ElementwiseKernel::Config& config, Index input) {
  const auto first = config.input_shapes.begin() + input * length(config.shape);
  return {first, first + length(config.shape)};
}

}  // namespace

Status ElementwiseKernel::validate(const Config& config) {
  const Index inputs = length(config.loop.input_sizes);
  OPDOCK_CHECK(validate_sizes(config.shape));
  OPDOCK_REQUIRE(length(config.input_shapes) == inputs * length(config.shape),
                 "each input needs a shape of the output's rank");
  for (Index input = 0; input < inputs; ++input) {
    OPDOCK_CHECK(validate_broadcast(input_shape(config, input), config.shape));
  }
  return {};
}

void ElementwiseKernel::configure(Config config) {
  const Index size = product(config.shape);
  for (const Index element_size : config.loop.input_sizes) {
    const Index input = length(inputs_);
    const std::vector<Index> shape = input_shape(config, input);
    inputs_.push_back({product(shape), element_size, element_size});
    if (product(shape) == size) continue;
    views_[input] = merged_axes(config.shape, broadcast_strides(shape), element_size);
    workload_.workspace_bytes = (input + 1) * kBlockBytes;
  }
  loop_ = std::move(config.loop);
  output_ = {size, loop_.output_size, loop_.output_size};
  workload_.window = {{0, size}};
  workload_.row_step = kCacheLine;
  workload_.cycles = loop_.cycles * static_cast<double>(size);
}

void ElementwiseKernel::spread(Index input, const std::byte* source, Range elements,
                               std::byte* target) const {
  const Index bytes = loop_.input_sizes[input];
  const Axis& inner = views_[input].back();
  for (Index at = elements.begin; at < elements.end;) {
    const Index count = lesser(inner.size - at % inner.size, elements.end - at);
    const std::byte* first = source + offsets_at(views_[input], at).source;
    if (inner.source_stride == 0) {
      fill_elements(first, bytes, count, target);
    } else {
      std::memcpy(target, first, count * bytes);
    }
    at += count;
    target += count * bytes;
  }
}

void ElementwiseKernel::run(const Operands& operands, const Window& window,
                            const ThreadInfo& thread) const {
  const Index step = workload_.workspace_bytes > 0 ? kBlockElements : window.rows.size();
  for (Index first = window.rows.begin; first < window.rows.end; first += step) {
    const Range block{first, lesser(first + step, window.rows.end)};
    const void* sources[ElementLoop::kMostInputs];
    for (Index input = 0; input < length(inputs_); ++input) {
      const std::byte* source = operands.input<std::byte>(input);
      if (views_[input].empty()) {
        sources[input] = source + first * loop_.input_sizes[input];
        continue;
      }
      std::byte* copy = thread.workspace + input * kBlockBytes;
      const bool is_still_there = inputs_[input].rows == 1 && first > window.rows.begin;
      if (!is_still_there) spread(input, source, block, copy);
      sources[input] = copy;
    }
    std::byte* output = operands.output<std::byte>() + first * loop_.output_size;
    if (const char* fault = loop_.run(sources, block.size(), output)) {
      return thread.fault->store(fault);
    }
  }
}

}  // namespace opdock
