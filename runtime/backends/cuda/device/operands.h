// The factors of products. Each is a batch of matrices of `lines` x `depth`, where the depth is the
// axis that is summed over. Indices along one axis fit an int, and offsets may not.
#pragma once

#include "runtime/backends/cuda/device/kernel.h"

namespace pterun::cuda::products {

// Divisor of strided.h without its 64-bit case, which would be inlined into every tile's loop.
class IntDivisor {
 public:
  IntDivisor() = default;
  explicit IntDivisor(int64_t positive) : value_(int32_t(positive)) {
    while ((int64_t{1} << shift_) < positive) ++shift_;
    multiplier_ = uint32_t((((uint64_t{1} << shift_) - positive) << 32) / positive + 1);
  }

  PTERUN_HOST_AND_DEVICE int value() const { return value_; }

  // Divides `index`, which is not negative, and returns the remainder.
  PTERUN_HOST_AND_DEVICE int Split(int& index) const {
    const uint32_t whole = uint32_t(index);
    index = int((uint32_t(uint64_t{whole} * multiplier_ >> 32) + whole) >> shift_);
    return int(whole) - index * value_;
  }

 private:
  int32_t value_ = 1;
  uint32_t multiplier_ = 1;
  uint32_t shift_ = 0;
};

// Strides are in elements. With `has_quads`, each four elements of a line make one aligned word.
struct Matrix {
  const void* data;
  int64_t batch_stride;
  int64_t line_stride;
  int64_t depth_stride;
  bool is_bfloat16;  // Or else float32.
  bool has_quads;
};

// A convolution's input, unfolded: a line for each pixel of the result, a matrix for each group,
// and a depth of taps x channels.
struct Patches {
  // Tap t of result r reads the input at (r * step + first + t * dilation) / spacing, if that is a
  // whole number inside it. Only a transposed convolution has a spacing.
  struct Axis {
    IntDivisor results;
    IntDivisor taps;
    IntDivisor spacing;
    int32_t size;
    int32_t step;
    int32_t first;
    int32_t dilation;
    int32_t stride;
  };

  const float* data;
  int64_t image_stride;
  int32_t channel_stride;  // Offsets within an image fit an int.
  IntDivisor channels;     // Of one group.
  Axis axes[3];            // Innermost first.
  bool is_spaced;
  bool has_quads;
};

// One matrix of int8, or of 4-bit numbers that are offset by 8, the low half of a byte first. The
// real weights are these times the scale of their block.
struct QuantizedMatrix {
  const uint8_t* data;
  int64_t line_stride;  // These two count bytes.
  int64_t depth_stride;
  const void* scales;
  int64_t scale_line_stride;
  int64_t scale_block_stride;
  IntDivisor block;  // Its length.
  bool is_int4;
  bool has_bfloat16_scales;
  bool has_quads;  // Which also lie in one block.
};

}  // namespace pterun::cuda::products
