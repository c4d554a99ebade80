#pragma once

#include "runtime/backends/cuda/stream.h"
#include "runtime/support/tensor.h"

namespace pterun::cuda {

// Between tensors of one shape, with any strides. It converts as PyTorch does if their dtypes
// differ, in which case neither is complex.
void CopyTensor(Stream& stream, const Tensor& to, const Tensor& from);

}  // namespace pterun::cuda
