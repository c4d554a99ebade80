// The launches under every reduction: any axes and any strides.
#pragma once

#include "runtime/backends/cuda/device/reduction.h"
#include "runtime/backends/cuda/work.h"

namespace pterun::cuda {

struct Reduction {
  Fold fold;
  // Bool for kAny and kAll. Otherwise float32, or int64 for a sum, a product or an extreme.
  Tensor input;
  uint32_t axes;  // Bit i is set if axis i is reduced.
  // Dense and row-major, in the input's dtype, or int64 for positions. Any may be null.
  std::array<void*, 3> outputs;
  double parameter = 0;  // See ReductionArguments.
};

// The order of the sums depends only on the layout and the GPU.
void Reduce(Work& work, const Reduction& reduction);

// Between float32 or int64 tensors of one shape.
void RunningSum(Work& work, const Tensor& to, const Tensor& from, int axis);

}  // namespace pterun::cuda
