// The convolutions that are no matrix products, and the unfolding of those that cuBLASLt does.
#pragma once

#include "runtime/backends/cuda/device/product.h"

namespace pterun::cuda {
namespace products {

// The result is dense and channels-last. Strides count elements.
struct DirectConvolution {
  Patches input;
  const float* weights;  // With the outputs of a group innermost.
  int64_t group_stride;
  int64_t channel_stride;
  int64_t tap_stride;
  int32_t taps;
  IntDivisor columns;  // Of one group.
  int32_t outputs;     // Of all groups.
  int32_t pixels;
  float* result;
  Epilogue epilogue;
};

struct Unfolding {
  Patches input;  // With quads, in one group.
  uint16_t* bfloat16;
  int32_t rows;
  int32_t depth;
};

}  // namespace products

// A thread for each element.
PTERUN_DECLARE_KERNEL(ConvolveDirectly, products::DirectConvolution, 256);
// A thread for each four groups of one channel, over two axes that are not spaced. The input, the
// weights and the result have the groups innermost, in aligned quads.
PTERUN_DECLARE_KERNEL(ConvolveDepthwise, products::DirectConvolution, 128);
// A thread for each quad.
PTERUN_DECLARE_KERNEL(UnfoldPatches, products::Unfolding, 256);

}  // namespace pterun::cuda
