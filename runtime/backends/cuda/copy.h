#pragma once

#include "runtime/backends/cuda/device/copy.h"
#include "runtime/backends/cuda/stream.h"
#include "runtime/support/tensor.h"

namespace pterun::cuda {

// Between tensors of one shape, with any strides. It converts as PyTorch does if their dtypes
// differ, in which case neither is complex.
void CopyTensor(Stream& stream, const Tensor& to, const Tensor& from);

// The bits of a number, which is a real tensor with no axes on the host, in a real dtype.
Bits NumberAs(DType dtype, const Tensor& number);

// Copies and fills that share launches, in no order. So no two may write to one element.
class CopyBatch {
 public:
  explicit CopyBatch(Stream& stream) : stream_(stream) {}

  // As CopyTensor.
  void Copy(const Tensor& to, const Tensor& from);
  void Fill(const Tensor& to, const Tensor& number);
  // Launches what is left.
  void Finish();

 private:
  void Add(CopiedPart part, const Strided<2>& layout);

  Stream& stream_;
  CopyPartsArguments waiting_{};
  uint32_t blocks_ = 0;
};

}  // namespace pterun::cuda
