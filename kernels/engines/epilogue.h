#pragma once

#include <cmath>

#include "kernels/engines/workspace.h"
#include "kernels/simd/kernels.h"

namespace pterun {

// What is done to a product while it is still in registers or cache, in this order.
struct Epilogue {
  const float* bias = nullptr;      // One for each column.
  const float* residual = nullptr;  // Laid out like the result.
  float min = -INFINITY;
  float max = INFINITY;
  simd::Kernels::Map activation = nullptr;

  // All but the bias, as a pass of its own over a dense result.
  void Finish(const Tensor& result) const;
};

// For the operators of fused_operators.h: their shared inputs, and their output.
class FusedProduct {
 public:
  // `sizes` and `order` are the product's.
  FusedProduct(Workspace& space, int64_t packed_floats, int64_t columns, const Dims& sizes,
               const Dims& order);

  const float* packed;
  // The caller computes `product`, with `epilogue`, and then calls Finish().
  Tensor product;
  Epilogue epilogue;

  void Finish() const;

 private:
  // Under dynamic shapes the residual may turn out larger than the product. Then the product is
  // broadcast to `output` first, and all of the epilogue but the bias waits for that.
  struct Deferred {
    Tensor output;
    Epilogue epilogue;
  };
  std::optional<Deferred> deferred_;
};

// Checks that input `index` is none or `count` float32 in a row, and requires them dense.
void RequireFloatVector(const Call& call, size_t index, int64_t count, const char* what);
const float* OptionalFloats(const Argument& argument);

// Checks that a tensor is float32, float16 or bfloat16, the dtypes that packed products serve.
const Tensor& RequirePackable(const Tensor& tensor);

}  // namespace pterun
