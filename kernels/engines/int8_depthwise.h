// Depthwise convolutions from int8 to int8.
#pragma once

#include "kernels/engines/convolver.h"
#include "kernels/engines/depthwise.h"

namespace pterun {

// A 3 x 3 filter of many channels sums in integers where the CPU can, and any other in float32.
class Int8Depthwise {
 public:
  explicit Int8Depthwise(const Filter& filter);

  int64_t packed_words() const;

  // As pterun::requantizing_convolution has them.
  struct Parameters {
    Argument weight, scales, bias, factor, zero_point;
  };
  // Only checks them, and takes its scratch memory, while the workspace is planning.
  void Pack(Workspace& space, float* packed, const Parameters& parameters) const;

  // The packed weights hold the bias, so the epilogue gives only the bounds.
  void Run(const Depthwise& job, const float* packed, Epilogue epilogue) const;

 private:
  const int64_t channels_;
  const int64_t taps_;
  const int64_t groups_;  // As simd::Int8DepthwiseLine has them, or 0 for float32.
};

// Of a weight that is int8 [outputs, height, width, inputs per group], with one block of scales.
Dims Int8FilterSizes(const Tensor& weight, const Argument& scales);

}  // namespace pterun
