// Finds the elements of several tensors of one shape from a flat index. See ../strided.h.
#pragma once

#include "pterun/c_api.h"
#include "runtime/backends/cuda/device/kernel.h"

namespace pterun::cuda {

// A GPU has no instruction for division, so numbers below 2^31 are divided by a multiplication.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(int64_t positive) : value_(positive) {
    if (positive >> 31) return;
    while ((int64_t{1} << shift_) < positive) ++shift_;
    multiplier_ = uint32_t((((uint64_t{1} << shift_) - positive) << 32) / positive + 1);
  }

  PTERUN_HOST_AND_DEVICE int64_t value() const { return value_; }

  // Divides `index`, which is not negative, and returns the remainder.
  PTERUN_HOST_AND_DEVICE int64_t Split(int64_t& index) const {
    const int64_t whole = index;
    if ((whole | value_) >> 31) {
      index = whole / value_;
    } else {
      const uint32_t small = uint32_t(whole);
      index = (uint32_t(uint64_t{small} * multiplier_ >> 32) + small) >> shift_;
    }
    return whole - index * value_;
  }

 private:
  int64_t value_ = 1;
  uint32_t multiplier_ = 1;
  uint32_t shift_ = 0;
};

template <int kOperands>
struct StridedAxis {
  Divisor size;
  int64_t strides[kOperands];
};

// With room for fewer axes, a launch has fewer bytes of parameters to send.
template <int kOperands, int kAxes = PTERUN_MAX_RANK>
struct Strided {
  using Axis = StridedAxis<kOperands>;
  struct Offsets {
    int64_t of[kOperands];  // In elements.
  };

  int64_t count;
  int32_t rank;      // At least 1.
  Axis axes[kAxes];  // Innermost first.

  PTERUN_HOST_AND_DEVICE Offsets Locate(int64_t index) const {
    Offsets offsets{};
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t position = axis + 1 < rank ? axes[axis].size.Split(index) : index;
      for (int i = 0; i < kOperands; ++i) offsets.of[i] += position * axes[axis].strides[i];
    }
    return offsets;
  }
};

}  // namespace pterun::cuda
