#include "quantized_conv/sliding.hpp"

#include <algorithm>

namespace opdock {
namespace {

constexpr Index kNarrowestStrip = 8;

bool can_pack(const QuantizedConvMicrokernels& micro, const ImageShape& filters) {
  return micro.slide && filters.batch >= kNarrowestStrip && filters.channels == 1 &&
         filters.height == filters.width && (filters.width == 3 || filters.width == 5);
}

bool can_move(Index stride, Index dilation) {
  return stride == 1 || (stride == 2 && dilation == 1);
}

}  // namespace

SlidingWeights::SlidingWeights(const ByteFilters& filters)
    : PackedFilters(filters, filters.shape.batch) {
  if (!can_pack(*micro_, shape_)) throw std::invalid_argument("these filters cannot slide");
  cut_into_strips();

  // A weight that does not fit a byte is a sum of parts that do, each in a pass over the window.
  const Index taps = shape_.height * shape_.width;
  std::vector<Index> offsets;
  for (SlidingStrip& strip : strips_) {
    std::vector<std::int16_t> rest(strip_lanes() * taps);
    for (Index lane = 0; lane < strip_lanes(); ++lane) {
      filters.centre(channel_of(strip, lane), &rest[lane * taps]);
    }
    offsets.push_back(bytes());
    do {
      pack_pass(rest);
      ++strip.passes;
    } while (std::any_of(rest.begin(), rest.end(), [](int weight) { return weight != 0; }));
  }
  for (Index at = 0; at < length(strips_); ++at) strips_[at].weights = &packed_[offsets[at]];
}

void SlidingWeights::cut_into_strips() {
  const Index channels = shape_.batch;
  for (Index done = 0; done < channels;) {
    Index width = strip_lanes();
    while (width > channels || (width > kNarrowestStrip && width / 2 >= channels - done)) {
      width /= 2;
    }
    const Index first = lesser(done, channels - width);
    strips_.push_back({first, width, nullptr, 0, nullptr, nullptr});
    done = first + width;
  }
}

Index SlidingWeights::channel_of(const SlidingStrip& strip, Index lane) const {
  // `zip` deals the values of each 16 bytes out to the strip's vectors, four at a time.
  const Index lanes = micro_->lanes, dealt = 16 / micro_->value_bytes;
  const Index value = lane % lanes / 4 * dealt + lane / lanes * 4 + lane % 4;
  return strip.first_channel + value % strip.channels;
}

void SlidingWeights::pack_pass(std::vector<std::int16_t>& rest) {
  const Index size = shape_.width, values = micro_->word_values, words = divide_up(size, values);
  const Index lanes = strip_lanes(), value_bytes = micro_->value_bytes, start = bytes();
  const int least = micro_->least_weight, greatest = value_bytes == 1 ? INT8_MAX : INT16_MAX;
  packed_.resize(start + size * words * lanes * values * value_bytes);
  const Index lane_step = (micro_->zips_columns ? values : 1) * value_bytes;
  for (Index y = 0; y < size; ++y) {
    const Index word = y / values, in_word = y % values * (micro_->zips_columns ? 1 : lanes);
    for (Index x = 0; x < size; ++x) {
      std::uint8_t* target =
          &packed_[start + ((x * words + word) * lanes * values + in_word) * value_bytes];
      for (Index lane = 0; lane < lanes; ++lane, target += lane_step) {
        std::int16_t& weight = rest[(lane * size + y) * size + x];
        const int part = std::clamp<int>(weight, least, greatest);
        target[0] = static_cast<std::uint8_t>(part);
        if (value_bytes == 2) target[1] = static_cast<std::uint8_t>(part >> 8);
        weight -= part;
      }
    }
  }
}

bool SlidingDepthwiseKernel::suits(const ImageShape& filters, Index stride, Index dilation) {
  return can_pack(quantized_conv_microkernels(), filters) && can_move(stride, dilation);
}

Status SlidingDepthwiseKernel::validate(const Config& config) {
  const auto& [weights, geometry, requantization] = config;
  OPDOCK_CHECK(PackedFilters::validate(weights.get(), geometry));
  OPDOCK_REQUIRE(can_move(geometry.x.stride, geometry.x.dilation), "this window cannot slide");
  return requantization.validate(geometry.output.channels);
}

void SlidingDepthwiseKernel::configure(Config config) {
  config_ = std::move(config);
  const auto& [input, output, y, x] = config_.geometry;
  const SlidingWeights& weights = *config_.weights;
  Requantization& requantization = config_.requantization;
  inputs_ = {input.extent<std::uint8_t>()};
  output_ = output.extent<std::uint8_t>();
  requantization.configure(weights);
  // The rows of an empty input have no address, so these stand in for them too.
  zeros_.assign(greater(input.row_size(), input.channels), stored_zero(requantization.input));

  strips_ = weights.strips();
  const Index lanes = weights.strip_lanes();
  starts_.reserve(length(strips_) * lanes);
  multipliers_.reserve(length(strips_) * lanes);
  for (SlidingStrip& strip : strips_) {
    strip.starts = starts_.data() + length(starts_);
    strip.multipliers = multipliers_.data() + length(multipliers_);
    for (Index lane = 0; lane < lanes; ++lane) {
      const Index channel = weights.channel_of(strip, lane);
      starts_.push_back(requantization.bias[channel]);
      multipliers_.push_back(requantization.multipliers[channel]);
    }
    workload_.row_step = greater(workload_.row_step, lanes / strip.channels);
  }

  workload_.window = {{0, output.rows()}};
  workload_.cycles = (4.0 * x.stride + x.size * y.size) * output.size() / lanes;
  workload_.weight_bytes = weights.bytes();
  workload_.row_wise = true;
}

void SlidingDepthwiseKernel::run_phase(const std::uint8_t* image, std::uint8_t* result, Range rows,
                                       Index phase) const {
  const auto& [input, output, y, x] = config_.geometry;
  const QuantizedConvMicrokernels& micro = config_.weights->micro();
  const Encoding& from = config_.requantization.input;

  SlidingRows sliding;
  sliding.rows = rows.size();
  sliding.window = x.size;
  sliding.stride = x.stride;
  sliding.padding = divide_up(x.padding - phase, x.dilation);
  const Index first_column = lesser(x.start(phase) + sliding.padding * x.dilation, input.width);
  sliding.input_columns = divide_up(input.width - first_column, x.dilation);
  sliding.output_columns = divide_up(output.width - phase, x.dilation);
  sliding.column_bytes = x.dilation * input.channels;
  sliding.flip = staging_flip(from, micro);
  sliding.zero = repeated(stored_zero(from)) ^ sliding.flip;
  sliding.encoding = config_.requantization.output;
  sliding.bounds = config_.requantization.bounds;

  for (Index at = 0; at < round_up(rows.size(), workload_.row_step); ++at) {
    const Index row = lesser(rows.begin + at, rows.end - 1);
    sliding.outputs[at] = result + row * output.row_size() + phase * output.channels;
    for (Index tap = 0; tap < y.size; ++tap) {
      const Index read = y.start(row) + tap * y.dilation;
      const bool is_inside = read >= 0 && read < input.height && input.width > 0;
      const std::uint8_t* values = is_inside ? image + read * input.row_size() : zeros_.data();
      sliding.inputs[at][tap] = values + first_column * input.channels;
    }
  }
  for (const SlidingStrip& strip : strips_) micro.slide(sliding, strip);
}

void SlidingDepthwiseKernel::run(const Operands& operands, const Window& window,
                                 const ThreadInfo&) const {
  const ImageShape &input = config_.geometry.input, &output = config_.geometry.output;
  const Index phases = lesser(config_.geometry.x.dilation, output.width);
  for_each_image(window.rows, output.height, [&](Index image, Range all_rows) {
    const auto* source = operands.input<std::uint8_t>() + image * input.height * input.row_size();
    auto* result = operands.output<std::uint8_t>() + image * output.height * output.row_size();
    for (Index row = all_rows.begin; row < all_rows.end; row += SlidingRows::kMostRows) {
      const Range rows{row, lesser(row + SlidingRows::kMostRows, all_rows.end)};
      for (Index phase = 0; phase < phases; ++phase) run_phase(source, result, rows, phase);
    }
  });
}

}  // namespace opdock
