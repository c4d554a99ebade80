// Chooses and launches the kernels of a matrix product, or hands it to cuBLASLt.
#pragma once

#include "runtime/backends/cuda/device/product.h"
#include "runtime/backends/cuda/work.h"

namespace pterun::cuda {

// Throws if the kernels cannot count this far.
int32_t CheckedCount(int64_t count);

inline bool IsAligned(const void* data, int64_t bytes) {
  return reinterpret_cast<uintptr_t>(data) % bytes == 0;
}

// A row-major [batches, rows, columns].
products::Result DenseResult(float* data, int64_t batches, int64_t rows, int64_t columns,
                             int64_t depth, const Epilogue& epilogue);

// Of a float32 or bfloat16 tensor [batches, lines, depth].
products::Matrix MatrixOf(const Tensor& tensor);

// [..., K] as [1, M, K]. It is copied only if its leading axes do not make one.
Tensor ReadAsRows(Work& work, const Tensor& tensor);

// result[i] = epilogue(a[i] @ b[i].T), for tensors [batches, lines, depth] with any strides. If `b`
// is bfloat16, `a` may be rounded to that too.
void Multiply(Work& work, float* result, Tensor a, Tensor b, const Epilogue& epilogue);

// How our own kernels cut a product into blocks, and the memory for its partial sums.
class Tiling {
 public:
  Tiling(Work& work, const products::Result& c, int max_width = 128);

  void Launch(Work& work, products::MatrixProduct product) const;
  void Launch(Work& work, products::Convolution product) const;
  void Launch(Work& work, products::QuantizedProduct product) const;

 private:
  // Gives the result its splits, and returns the grid.
  Grid Apply(products::Result& c) const;

  int width_ = 0;
  int64_t tiles_ = 0;
  int32_t splits_ = 1;
  int32_t split_depth_ = 0;
  float* partials_ = nullptr;
};

// Whether a product is large enough for cuBLASLt to make up for the launches that it may add.
bool SuitsCublas(const Gpu& gpu, const products::Result& c, bool is_bfloat16);

// These apply the epilogue to sums that lie in a dense result.
void FinishInPlace(Work& work, products::Result c);
void FinishInPlace(Work& work, products::Convolution product);

}  // namespace pterun::cuda
