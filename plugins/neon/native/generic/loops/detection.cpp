#include "generic/detection.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "movement/indices.hpp"

namespace opdock {
namespace {

constexpr double kMostSamples = 1 << 28;

struct Candidate {
  float score;
  std::int32_t index;
  /// How many picks have lowered the score.
  std::int32_t picks_met;

  /// The greater is picked first.
  bool operator<(const Candidate& other) const {
    return score != other.score ? score < other.score : index > other.index;
  }
};

struct Box {
  float top, left, bottom, right;

  /// Either corner may come first. A box with a NaN overlaps nothing.
  static Box of(const float* corners) {
    if (std::any_of(corners, corners + 4, [](float x) { return x != x; })) return {};
    return {std::min(corners[0], corners[2]), std::min(corners[1], corners[3]),
            std::max(corners[0], corners[2]), std::max(corners[1], corners[3])};
  }

  float area() const { return (bottom - top) * (right - left); }
};

/// The boxes that are picked, with an array for each coordinate, so that comparing vectorizes.
class Picks {
 public:
  static Index bytes(Index capacity) { return 5 * bytes_of<float>(capacity); }

  Picks(void* memory, Index capacity)
      : tops_(static_cast<float*>(memory)),
        lefts_(tops_ + capacity),
        bottoms_(lefts_ + capacity),
        rights_(bottoms_ + capacity),
        areas_(rights_ + capacity) {}

  Index count() const { return count_; }

  void add(const Box& box) {
    tops_[count_] = box.top;
    lefts_[count_] = box.left;
    bottoms_[count_] = box.bottom;
    rights_[count_] = box.right;
    areas_[count_++] = box.area();
  }

  /// Whether the intersection over union of `box` with any of them is above the threshold.
  bool suppress(const Box box, float threshold) const {
    constexpr Index kBlock = 32;
    const float area = box.area();
    const int is_always_above = !(threshold >= 0);
    for (Index first = 0; first < count_; first += kBlock) {
      int found = is_always_above;
      for (Index at = first, end = lesser(first + kBlock, count_); at < end; ++at) {
        const auto [overlaps, ratio] = overlap(box, area, at);
        found |= overlaps & !(ratio <= threshold);
      }
      if (found) return true;
    }
    return false;
  }

  /// The score of `box`, lowered by each pick from `first` on.
  float softened(float score, const Box& box, Index first, float sigma) const {
    for (Index at = first; at < count_; ++at) {
      const auto [overlaps, ratio] = overlap(box, box.area(), at);
      if (overlaps) score *= std::exp(-(ratio * ratio) / (2 * sigma));
    }
    return score;
  }

 private:
  struct Overlap {
    int exists;
    /// The intersection over the union. It means nothing unless there is an intersection.
    float ratio;
  };

  Overlap overlap(const Box& box, float area, Index at) const {
    const float height = std::min(box.bottom, bottoms_[at]) - std::max(box.top, tops_[at]);
    const float width = std::min(box.right, rights_[at]) - std::max(box.left, lefts_[at]);
    const float shared = height * width;
    return {(height > 0) & (shared > 0), shared / (area + areas_[at] - shared)};
  }

  float *tops_, *lefts_, *bottoms_, *rights_, *areas_;
  Index count_ = 0;
};

/// How one side of a box is sampled.
class Side {
 public:
  /// The two elements around a sample, and their weights.
  struct Taps {
    Index places[2];
    float weights[2];
  };

  Side(const RoiAlignKernel::Config& config, float from, float to, Index cells, Index size)
      : size_(size) {
    const float shift = config.half_pixel ? 0.5f : 0.0f;
    start_ = from * config.scale - shift;
    const float end = to * config.scale - shift;
    cell_ = std::max(end - start_, config.half_pixel ? 0.0f : 1.0f) / static_cast<float>(cells);
    samples = config.samples > 0 ? static_cast<double>(config.samples) : std::ceil(cell_);
    is_finite = std::isfinite(start_) && std::isfinite(end) && std::isfinite(cell_);
  }

  Taps taps(Index cell, Index sample) const {
    const double position = start_ + cell_ * (cell + (sample + 0.5) / samples);
    const double inside = std::clamp(position, 0.0, static_cast<double>(size_ - 1));
    const auto lower = static_cast<Index>(inside);
    const auto upper_weight = static_cast<float>(inside - lower);
    const float gain = position >= -1 && position <= size_;
    return {{lower, lesser(lower + 1, size_ - 1)},
            {gain * (1 - upper_weight), gain * upper_weight}};
  }

  /// In each cell.
  double samples;
  bool is_finite;

 private:
  Index size_;
  float start_, cell_;
};

/// Combines one sample's four weighted corners into a cell.
template <class Combine>
void add_sample(const float* image, const ImageShape& shape, const Side::Taps& y,
                const Side::Taps& x, float* __restrict cell, Combine combine) {
  const float* corners[4];
  float weights[4];
  for (int at = 0; at < 4; ++at) {
    corners[at] = image + (y.places[at / 2] * shape.width + x.places[at % 2]) * shape.channels;
    weights[at] = y.weights[at / 2] * x.weights[at % 2];
  }
  for (Index channel = 0; channel < shape.channels; ++channel) {
    const auto term = [&](int at) { return corners[at][channel] * weights[at]; };
    const float sample = combine(combine(term(0), term(1)), combine(term(2), term(3)));
    cell[channel] = combine(cell[channel], sample);
  }
}

}  // namespace

Status SuppressionKernel::validate(const Config& config) {
  OPDOCK_CHECK(validate_sizes({config.boxes, 4}));
  OPDOCK_REQUIRE(config.boxes <= INT32_MAX, "there are too many boxes");
  OPDOCK_REQUIRE(!(config.sigma > 0) || config.score_threshold >= 0, "a score may be negative");
  return validate_counts({config.most, 2});
}

void SuppressionKernel::configure(const Config& config) {
  config_ = config;
  inputs_ = {ImageShape{1, config.boxes, 1, 4}.extent<float>(),
             ImageShape{config.boxes}.extent<float>()};
  output_ = ImageShape{2 * config.most + 1}.extent<float>();
  workload_.window = {{0, 1}};
  workload_.cycles = 20.0 * config.boxes;
  workload_.workspace_bytes =
      bytes_of<Candidate>(config.boxes) + Picks::bytes(lesser(config.most, config.boxes));
}

void SuppressionKernel::run(const Operands& operands, const Window&,
                            const ThreadInfo& thread) const {
  const float *corners = operands.input<float>(0), *scores = operands.input<float>(1);
  Candidate *const heap = thread.workspace_as<Candidate>(), *end = heap;
  for (std::int32_t index = 0; index < config_.boxes; ++index) {
    if (scores[index] > config_.score_threshold) *end++ = {scores[index], index, 0};
  }
  // A heap spares sorting the many that come after the last pick.
  std::make_heap(heap, end);
  Picks picks(heap + config_.boxes, lesser(config_.most, config_.boxes));
  std::int32_t* const indices = operands.output<std::int32_t>();
  float* const picked_scores = operands.output<float>() + config_.most;
  while (picks.count() < config_.most && end != heap) {
    std::pop_heap(heap, end--);
    const Box box = Box::of(corners + Index{4} * end->index);
    if (picks.suppress(box, config_.iou_threshold)) continue;
    if (config_.sigma > 0 && end->picks_met < picks.count()) {
      end->score = picks.softened(end->score, box, end->picks_met, config_.sigma);
      end->picks_met = static_cast<std::int32_t>(picks.count());
      if (end->score > config_.score_threshold) std::push_heap(heap, ++end);
      continue;
    }
    indices[picks.count()] = end->index;
    picked_scores[picks.count()] = end->score;
    picks.add(box);
  }
  const Index count = picks.count();
  std::fill(indices + count, indices + config_.most, 0);
  std::fill(picked_scores + count, picked_scores + config_.most, 0.0f);
  indices[2 * config_.most] = static_cast<std::int32_t>(count);
}

Status RoiAlignKernel::validate(const Config& config) {
  OPDOCK_CHECK(config.input.validate());
  OPDOCK_CHECK(config.output.validate());
  OPDOCK_REQUIRE(config.input.channels == config.output.channels, "the channels differ");
  OPDOCK_REQUIRE(config.samples >= 0, "the number of samples is negative");
  return validate_index_size(config.index_size);
}

void RoiAlignKernel::configure(const Config& config) {
  config_ = config;
  const Index boxes = config.output.batch;
  inputs_ = {config.input.extent<float>(),
             ImageShape{1, boxes, 1, 4}.extent<float>(),
             {boxes, config.index_size, config.index_size}};
  output_ = config.output.extent<float>();
  workload_.window = {{0, config.output.rows()}};
  workload_.cycles = 4.0 * config.output.size();
}

void RoiAlignKernel::run(const Operands& operands, const Window& window,
                         const ThreadInfo& thread) const {
  const ImageShape &input = config_.input, &output = config_.output;
  for (Index row = window.rows.begin; row < window.rows.end; ++row) {
    const Index box = row / output.height;
    std::int64_t image = 0;
    with_indices(operands.inputs[2], config_.index_size, [&](auto* all) { image = all[box]; });
    if (image < 0 || image >= input.batch) {
      return thread.fault->store("a box names an image outside the batch");
    }
    const char* fault = pool_row(operands.input<float>(0) + image * input.height * input.row_size(),
                                 operands.input<float>(1) + 4 * box, row % output.height,
                                 operands.output<float>() + row * output.row_size());
    if (fault) return thread.fault->store(fault);
  }
}

const char* RoiAlignKernel::pool_row(const float* image, const float* box, Index row,
                                     float* cells) const {
  const ImageShape input = config_.input, output = config_.output;
  const Side rows(config_, box[1], box[3], output.height, input.height);
  const Side columns(config_, box[0], box[2], output.width, input.width);
  const double work =
      (rows.samples + 1) * (columns.samples + 1) * output.height * output.row_size();
  if (!rows.is_finite || !columns.is_finite || work > kMostSamples) {
    return "a box is too large to sample";
  }
  const double samples = rows.samples * columns.samples;
  std::fill_n(cells, output.row_size(), config_.is_max && samples > 0 ? -INFINITY : 0.0f);
  const auto sum = [](float a, float b) { return a + b; };
  const auto peak = [](float a, float b) { return a > b || a != a ? a : b; };
  for (Index down = 0; down < rows.samples; ++down) {
    const Side::Taps y = rows.taps(row, down);
    for (Index column = 0; column < output.width; ++column) {
      float* cell = cells + column * output.channels;
      for (Index across = 0; across < columns.samples; ++across) {
        const Side::Taps x = columns.taps(column, across);
        config_.is_max ? add_sample(image, input, y, x, cell, peak)
                       : add_sample(image, input, y, x, cell, sum);
      }
    }
  }
  if (config_.is_max || samples == 0) return nullptr;
  for (Index at = 0; at < output.row_size(); ++at) cells[at] /= static_cast<float>(samples);
  return nullptr;
}

}  // namespace opdock
