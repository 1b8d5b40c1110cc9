#include "quantized_conv/weights.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/panels.hpp"

namespace opdock {
namespace {

/// So many weights do not stay in a core's cache, and to fetch them costs more than to widen them.
constexpr Index kLeastNarrowed = 96 * 1024;

/// With more of their steps repeated, products of bytes are no faster than those of 16 bits.
constexpr double kMostRepeatedShare = 0.1;

bool is_large_pair(int first, int second) { return std::abs(first + second) > kMostPairSum; }

struct Statistics {
  std::int64_t sum = 0;
  std::int64_t magnitude = 0;
  std::int16_t least = INT16_MAX;
  std::int16_t greatest = INT16_MIN;
};

Statistics statistics_of(const std::vector<std::int16_t>& filter) {
  // So many weights add up in 16 bits, which the compiler vectorizes well.
  constexpr Index kPiece = INT16_MAX / UINT8_MAX;
  Statistics all;
  for (Index first = 0; first < length(filter); first += kPiece) {
    std::int16_t sum = 0, magnitude = 0;
    for (Index at = first; at < lesser(first + kPiece, length(filter)); ++at) {
      const std::int16_t weight = filter[at];
      sum += weight;
      magnitude += std::max<std::int16_t>(weight, -weight);
      all.least = std::min(all.least, weight);
      all.greatest = std::max(all.greatest, weight);
    }
    all.sum += sum;
    all.magnitude += magnitude;
  }
  return all;
}

/// Spreads `row` over a panel: `Step` values side by side, then a gap for the other channels.
template <class Weight, Index Step>
void scatter(const std::vector<std::int16_t>& row, Index width, std::uint8_t* target) {
  const std::int16_t* end = row.data() + row.size();
  for (const std::int16_t* source = row.data(); source < end; source += Step) {
    Weight values[Step];
    for (Index index = 0; index < Step; ++index) values[index] = static_cast<Weight>(source[index]);
    std::memcpy(target, values, sizeof values);
    target += width * sizeof values;
  }
}

auto scatter_for(Index value_bytes, Index values) {
  if (value_bytes == 2) return values == 1 ? scatter<std::int16_t, 1> : scatter<std::int16_t, 2>;
  if (values <= 2) return values == 1 ? scatter<std::int8_t, 1> : scatter<std::int8_t, 2>;
  return values == 4 ? scatter<std::int8_t, 4> : scatter<std::int8_t, 8>;
}

}  // namespace

Status ByteFilters::validate() const {
  OPDOCK_REQUIRE(!zero_points.empty(), "the weights have no zero point");
  const int least = is_signed ? INT8_MIN : 0;
  for (const std::int64_t zero : zero_points) {
    OPDOCK_REQUIRE(zero >= least && zero <= least + UINT8_MAX, "a zero point is not a byte");
  }
  return shape.validate();
}

void ByteFilters::centre(Index channel, std::int16_t* target) const {
  const std::uint8_t flip = is_signed ? 0x80 : 0;
  const auto zero = static_cast<std::int16_t>(zero_points[channel % length(zero_points)] + flip);
  const Index size = filter_size();
  const std::uint8_t* filter = data + channel * size;
  for (Index at = 0; at < size; ++at) target[at] = (filter[at] ^ flip) - zero;
}

Status PackedFilters::validate(const PackedFilters* filters, const Geometry& geometry) {
  OPDOCK_REQUIRE(filters != nullptr, "a convolution needs weights");
  return geometry.validate(filters->shape_, filters->groups_);
}

PackedFilters::PackedFilters(const ByteFilters& filters, Index groups)
    : shape_(filters.shape), groups_(groups) {
  filters.validate().throw_if_error();
  sums_.reserve(shape_.batch);
  largest_sums_.reserve(shape_.batch);
  std::vector<std::int16_t> filter(filters.filter_size());
  for (Index channel = 0; channel < shape_.batch; ++channel) {
    filters.centre(channel, filter.data());
    const auto [sum, magnitude, least, greatest] = statistics_of(filter);
    sums_.push_back(sum);
    // Values less their zero point span 255 steps, whichever side of zero those are.
    largest_sums_.push_back((magnitude + std::abs(sum)) / 2 * UINT8_MAX);
    least_ = std::min<int>(least_, least);
    greatest_ = std::max<int>(greatest_, greatest);
  }
}

void PackedFilters::pack(const ByteFilters& filters, Index depth, Index step,
                         const Arrange& arrange) {
  const Index weight_bytes = narrowed_from_ ? 1 : micro_->value_bytes;
  Index bytes = 0;
  for (ProductPanel& panel : panels_) {
    panel.bytes = depth * round_up(panel.channels, micro_->lanes) * weight_bytes;
    bytes += panel.bytes;
  }
  packed_.resize(bytes + kMostVectorBytes);

  const auto scatter_row = scatter_for(weight_bytes, step);
  std::uint8_t* target = packed_.data();
  std::vector<std::int16_t> filter(filters.filter_size()), row(depth, -narrowed_from_.value_or(0));
  for (ProductPanel& panel : panels_) {
    panel.weights = target;
    for (Index lane = 0; lane < panel.channels; ++lane) {
      filters.centre(panel.first_channel + lane, filter.data());
      arrange(filter.data(), row.data());
      scatter_row(row, round_up(panel.channels, micro_->lanes),
                  target + lane * step * weight_bytes);
    }
    target += panel.bytes;
  }
}

QuantizedConvWeights::QuantizedConvWeights(const ByteFilters& filters, Index groups, bool dilated)
    : PackedFilters(filters, groups) {
  if (groups < 1 || shape_.batch % groups != 0) {
    throw std::invalid_argument("the groups do not divide the output channels");
  }
  if (groups > 1 || dilated) runs_ = shape_.width;
  const QuantizedConvMicrokernels* pairing = pairing_microkernels();
  if (pairing) micro_ = pairing;
  if (micro_->value_bytes == 1 &&
      (!find_offset() || (pairing && repeated_share(filters) > kMostRepeatedShare))) {
    micro_ = &widening_microkernels();
    offset_ = 0;
  }
  if (const int least = std::min(least_, 0); shape_.size() >= kLeastNarrowed &&
                                             micro_->value_bytes == 2 &&
                                             std::max(greatest_, 0) - least <= UINT8_MAX) {
    narrowed_from_ = least;
  }

  const Index group_channels = shape_.batch / groups;
  const std::vector<Range> cuts = cut_into_panels(group_channels, *micro_);
  for (Index group = 0; group < groups; ++group) {
    const Index input_offset = group * shape_.channels * micro_->value_bytes;
    for (const Range cut : cuts) {
      panels_.push_back({nullptr, 0, input_offset, group * group_channels + cut.begin, cut.size()});
    }
  }
  const Index taps = shape_.height * runs_, values = run_values();
  const Index padded = round_up(values, micro_->depth_step);
  pack(filters, taps * padded, micro_->lane_values,
       [=, offset = narrowed_from_.value_or(offset_)](const std::int16_t* filter,
                                                      std::int16_t* row) {
         for (Index tap = 0; tap < taps; ++tap, filter += values, row += padded) {
           for (Index at = 0; at < values; ++at) row[at] = filter[at] - offset;
         }
       });
  if (micro_ == pairing) split_large_pairs();
}

bool QuantizedConvWeights::find_offset() {
  if (least_ >= micro_->least_weight && greatest_ <= INT8_MAX) return true;
  offset_ = greatest_ - INT8_MAX;
  return groups_ == 1 && least_ - offset_ >= micro_->least_weight;
}

double QuantizedConvWeights::repeated_share(const ByteFilters& filters) const {
  constexpr Index kSampledFilters = 32;
  std::vector<std::int16_t> filter(filters.filter_size());
  Index large = 0, seen = 0;
  const Index spacing = divide_up(shape_.batch, kSampledFilters);
  for (Index channel = 0; channel < shape_.batch; channel += spacing, seen += length(filter)) {
    filters.centre(channel, filter.data());
    for (Index at = 1; at < length(filter); at += 2) {
      large += is_large_pair(filter[at - 1] - offset_, filter[at] - offset_);
    }
  }
  return 1.0 * large / seen * micro_->depth_step * micro_->panel_vectors * micro_->lanes;
}

void QuantizedConvWeights::split_large_pairs() {
  const auto row_bytes = [&](const ProductPanel& panel) {
    return round_up(panel.channels, micro_->lanes) * micro_->depth_step;
  };
  auto* row = reinterpret_cast<std::int8_t*>(packed_.data());
  for (ProductPanel& panel : panels_) {
    const Index size = row_bytes(panel);
    for (Index step = 0; step < panel.bytes / size; ++step, row += size) {
      std::uint8_t has_large = 0;
      for (Index at = 0; at < size; at += 2) has_large |= is_large_pair(row[at], row[at + 1]);
      if (!has_large) continue;
      ++panel.repeated.count;
      repeated_positions_.push_back(step);
      for (Index at = 0; at < size; at += 2) {
        const bool is_large = is_large_pair(row[at], row[at + 1]);
        repeated_weights_.push_back(0);
        repeated_weights_.push_back(is_large ? std::exchange(row[at + 1], 0) : 0);
      }
    }
  }
  RepeatedSteps next{repeated_positions_.data(), repeated_weights_.data()};
  for (ProductPanel& panel : panels_) {
    next.count = panel.repeated.count;
    panel.repeated = next;
    next.positions += next.count;
    next.weights += next.count * row_bytes(panel);
  }
}

QuantizedDepthwiseWeights::QuantizedDepthwiseWeights(const ByteFilters& filters)
    : PackedFilters(filters, filters.shape.batch) {
  if (shape_.channels != 1) throw std::invalid_argument("a depthwise filter has one input channel");
  if (!micro_->depthwise) micro_ = &widening_microkernels();
  const bool in_bytes = micro_->value_bytes == 1;
  const int low = in_bytes ? INT8_MIN : INT16_MIN, high = in_bytes ? INT8_MAX : INT16_MAX;
  while (least_ < passes_ * low || greatest_ > passes_ * high) ++passes_;
  cut_into_chunks();

  const Index step = micro_->word_values, pass_size = column_words() * shape_.width * step;
  pack(filters, passes_ * pass_size, step, [&](const std::int16_t* filter, std::int16_t* row) {
    for (Index y = 0; y < shape_.height; ++y) {
      for (Index x = 0; x < shape_.width; ++x) {
        std::int16_t* part = row + (y / step * shape_.width + x) * step + y % step;
        int rest = *filter++;
        for (Index pass = 0; pass < passes_; ++pass) {
          part[pass * pass_size] = std::clamp(rest, low, high);
          rest -= part[pass * pass_size];
        }
      }
    }
  });
}

void QuantizedDepthwiseWeights::cut_into_chunks() {
  // Staging takes whole vectors of bytes, so the last chunk keeps what would not fill one.
  const Index fewest = greater(4 * micro_->lanes, 32);
  Index chunk_start = 0;
  chunks_.push_back({0, 0});
  for (const Range cut : cut_into_panels(shape_.batch, *micro_)) {
    if (cut.begin - chunk_start >= fewest && shape_.batch - cut.begin >= fewest) {
      chunk_start = cut.begin;
      chunks_.push_back({length(panels_), length(panels_)});
    }
    const Index input_offset = (cut.begin - chunk_start) * micro_->word_bytes();
    panels_.push_back({nullptr, 0, input_offset, cut.begin, cut.size()});
    ++chunks_.back().end;
    chunk_channels_ = greater(chunk_channels_, cut.end - chunk_start);
  }
}

Range PackedFilters::channels_of(Range panels) const {
  const ProductPanel& last = panels_[panels.end - 1];
  return {panels_[panels.begin].first_channel, last.first_channel + last.channels};
}

}  // namespace opdock
