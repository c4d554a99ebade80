#pragma once

#include <cmath>
#include <utility>

#include "kernels/core/workspace.h"
#include "kernels/engines/chain.h"
#include "kernels/simd/kernels.h"

namespace pterun {

// What is done to a product while it is still in registers or cache, in this order.
struct Epilogue {
  const float* factors = nullptr;   // One for each column. Not for integer weights.
  const float* bias = nullptr;      // One for each column.
  const float* residual = nullptr;  // Laid out like the result.
  float min = -INFINITY;
  float max = INFINITY;
  std::span<const chain::Step> activation{};

  // The activation alone, in place, on `rows` runs of `count` that lie `stride` apart.
  void Activate(float* values, int64_t count, int64_t rows = 1, int64_t stride = 0) const {
    if (activation.empty()) return;
    if (stride == count) count *= std::exchange(rows, 1);
    // With no copy of the operand, which would wait for all the product's stores to reach the
    // cache.
    const simd::ChainRun run{activation.data(),
                             int(activation.size()),
                             &run.output,
                             1,
                             {values, PTERUN_FLOAT32, stride},
                             count,
                             rows};
    simd::Active().chain(run);
  }

  // All that follows the bias, as a pass of its own over a part of a result, or over a dense one.
  void Finish(float* result, int64_t first, int64_t count) const;
  void Finish(const Tensor& result) const;
};

// For the operators of fused_operators.h: their shared inputs, and their output.
class FusedProduct {
 public:
  // `sizes` and `order` are the product's. Its inputs begin at `first`.
  FusedProduct(Workspace& space, int64_t packed_words, int64_t columns, const Dims& sizes,
               const Dims& order, size_t first = 0);

  const float* packed;
  // The caller computes `product`, with `epilogue`, and then calls Finish().
  Tensor product;
  Epilogue epilogue;

  void Finish() const;

 private:
  // Under dynamic shapes the residual may turn out larger than the product. Then the product is
  // broadcast to `output` first, and all that follows the bias waits for that.
  struct Deferred {
    Tensor output;
    Epilogue epilogue;
  };
  std::optional<Deferred> deferred_;
  const Chain activation_;
};

// The shared inputs that begin at `first`, checked against these sizes.
const float* ReadPacked(Workspace& space, int64_t words, size_t first = 0);
// With no residual and no activation.
Epilogue ReadEpilogue(Workspace& space, int64_t columns, size_t first = 0);
// Those of the float convolution whose inputs begin at `first`, or null.
const float* ReadFactors(Workspace& space, int64_t columns, size_t first = 0);

// Checks that a tensor is float32, float16 or bfloat16, the dtypes that packed products serve.
const Tensor& RequirePackable(const Tensor& tensor);

}  // namespace pterun
