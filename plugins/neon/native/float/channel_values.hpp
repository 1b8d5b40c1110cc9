#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "core/aligned.hpp"
#include "float/microkernels.hpp"

namespace opdock {

/// A constant for each channel, followed by zeros so that a vector can be loaded at any of them.
/// Copies share the values, since a kernel is configured anew for each shape.
template <class T>
class ChannelValues {
 public:
  ChannelValues() = default;
  ChannelValues(const std::vector<T>& values) : size_(length(values)) {
    const auto held = std::make_shared<AlignedVector<T>>(size_ + kMostFloatLanes);
    std::copy(values.begin(), values.end(), held->begin());
    data_ = {held, held->data()};
  }

  Index size() const { return size_; }
  const T* data() const { return data_.get(); }

 private:
  Index size_ = 0;
  std::shared_ptr<const T> data_;
};

}  // namespace opdock
