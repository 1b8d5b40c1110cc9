#include "generic/sampling.hpp"

#include <algorithm>
#include <cstdint>
#include <type_traits>

namespace opdock {
namespace {

constexpr Index kBlockPoints = 64;
constexpr std::int32_t kOutside = -1;

/// Along one axis, the two elements around each point of a block, and their weights.
struct Taps {
  std::int32_t places[2][kBlockPoints];
  float weights[2][kBlockPoints];

  /// In one loop, the compiler would branch on the bounds, and not vectorize.
  Taps(const float* positions, Index count, Index size, bool has_zeros_outside) {
    const auto last = static_cast<std::int32_t>(size - 1);
    constexpr auto kFar = static_cast<float>(BilinearSampleKernel::kMostPixels);
    const std::int32_t outside = has_zeros_outside ? kOutside : 0;
    const auto placed = [=](std::int32_t place) {
      const std::int32_t nearest = std::min(std::max(place, 0), last);
      return nearest | (-static_cast<std::int32_t>(nearest != place) & outside);
    };
    float bounded[kBlockPoints];
    for (Index at = 0; at < count; ++at) {
      const float above = positions[at] > -kFar ? positions[at] : -kFar;
      bounded[at] = above < kFar ? above : kFar;
    }
    const float* tested = has_zeros_outside ? bounded : positions;
    for (Index at = 0; at < count; ++at) {
      const float near = bounded[at];
      const auto truncated = static_cast<std::int32_t>(near);
      const std::int32_t lower = truncated - (static_cast<float>(truncated) > near);
      // At the border, a position that is not finite gives NaN.
      const float fraction = near - static_cast<float>(lower) + (tested[at] - tested[at]);
      places[0][at] = placed(lower);
      places[1][at] = placed(lower + 1);
      weights[0][at] = 1 - fraction;
      weights[1][at] = fraction;
    }
  }
};

/// The four pixels around each point of a block. One that is outside is `kOutside`.
struct Corners {
  std::int32_t places[4][kBlockPoints];
  float weights[4][kBlockPoints];

  Corners(const Taps& y, const Taps& x, Index count, std::int32_t width) {
    for (int corner = 0; corner < 4; ++corner) {
      for (Index at = 0; at < count; ++at) {
        const std::int32_t row = y.places[corner / 2][at], column = x.places[corner % 2][at];
        places[corner][at] = (row | column) < 0 ? kOutside : row * width + column;
        weights[corner][at] = y.weights[corner / 2][at] * x.weights[corner % 2][at];
      }
    }
  }
};

/// `channels` may be a constant, which spares a few of them the set-up of a vectorized loop.
template <class Channels>
void blend(const float* image, const float* zero_pixel, Channels channels, const Corners& corners,
           Index count, float* __restrict output) {
  for (Index at = 0; at < count; ++at, output += channels) {
    const auto pixel = [&](int corner) {
      const Index place = corners.places[corner][at];
      return place == kOutside ? zero_pixel : image + place * channels;
    };
    const float *a = pixel(0), *b = pixel(1), *c = pixel(2), *d = pixel(3);
    const auto& weights = corners.weights;
    for (Index channel = 0; channel < channels; ++channel) {
      output[channel] = a[channel] * weights[0][at] + b[channel] * weights[1][at] +
                        c[channel] * weights[2][at] + d[channel] * weights[3][at];
    }
  }
}

}  // namespace

Status BilinearSampleKernel::validate(const Config& config) {
  OPDOCK_CHECK(config.input.validate());
  OPDOCK_REQUIRE(config.input.height * config.input.width <= kMostPixels, "the image is too large");
  return validate_sizes({config.input.batch, config.points, config.input.channels});
}

void BilinearSampleKernel::configure(const Config& config) {
  config_ = config;
  const ImageShape& input = config.input;
  const ImageShape positions{input.batch, config.points, 1, 1};
  zero_pixel_.resize(input.channels);
  inputs_ = {input.extent<float>(), positions.extent<float>(), positions.extent<float>()};
  output_ = ImageShape{input.batch, config.points, 1, input.channels}.extent<float>();
  workload_.window = {{0, positions.rows()}};
  workload_.cycles = (15.0 + input.channels) * positions.rows();
}

void BilinearSampleKernel::run(const Operands& operands, const Window& window,
                               const ThreadInfo&) const {
  const ImageShape& input = config_.input;
  for_each_image(window.rows, config_.points, [&](Index image, Range points) {
    for_each_piece(points, kBlockPoints, [&](Range block) {
      const Index first = image * config_.points + block.begin;
      const auto taps = [&](Index position, Index size) {
        return Taps(operands.input<float>(position) + first, block.size(), size,
                    config_.has_zeros_outside);
      };
      const Corners corners(taps(1, input.height), taps(2, input.width), block.size(),
                            static_cast<std::int32_t>(input.width));
      const auto with_channels = [&](auto channels) {
        blend(operands.input<float>(0) + image * input.height * input.row_size(),
              zero_pixel_.data(), channels, corners, block.size(),
              operands.output<float>() + first * input.channels);
      };
      if (input.channels == 1) return with_channels(std::integral_constant<Index, 1>{});
      if (input.channels == 3) return with_channels(std::integral_constant<Index, 3>{});
      with_channels(input.channels);
    });
  });
}

}  // namespace opdock
