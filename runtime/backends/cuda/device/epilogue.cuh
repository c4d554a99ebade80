#pragma once

#include "runtime/backends/cuda/device/epilogue.h"

namespace pterun::cuda::products {

// A call, because a thread of a tile would otherwise hold up to 64 copies of it.
static __device__ __noinline__ float Activate(Activation activation, float x) {
  if (activation == Activation::kGelu) return 0.5f * x * (1 + erff(x * 0.70710678f));
  if (activation == Activation::kSilu) return x * (1 / (1 + expf(-x)));
  return 0.5f * x * (1 + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));
}

// Applies the epilogue to a thread's sums. Sum (i, j) has channel `channels[j]`, and lies at
// `rows[i] + columns[j]`. All loads come first, so that they are in flight together.
template <int kRows, int kColumns>
__device__ __forceinline__ void Finish(const Epilogue& epilogue, float (&sums)[kRows][kColumns],
                                       const int (&channels)[kColumns],
                                       const int64_t (&rows)[kRows],
                                       const int (&columns)[kColumns]) {
  constexpr int kCount = kRows * kColumns;
  float factors[kColumns], biases[kColumns], residuals[kCount] = {};
#pragma unroll
  for (int j = 0; j < kColumns; ++j) {
    factors[j] = epilogue.factors ? __ldg(epilogue.factors + channels[j]) : epilogue.alpha;
    biases[j] = epilogue.bias ? __ldg(epilogue.bias + channels[j]) : 0;
  }
  if (epilogue.residual) {
#pragma unroll
    for (int at = 0; at < kCount; ++at) {
      residuals[at] = __ldg(epilogue.residual + rows[at / kColumns] + columns[at % kColumns]);
    }
  }
#pragma unroll
  for (int at = 0; at < kCount; ++at) {
    float& sum = sums[at / kColumns][at % kColumns];
    sum = fmaf(sum, factors[at % kColumns], biases[at % kColumns]);
    sum = fmaf(epilogue.beta, residuals[at], sum);
    // A NaN passes through the bounds.
    sum = sum < epilogue.min ? epilogue.min : sum;
    sum = sum > epilogue.max ? epilogue.max : sum;
  }
  if (epilogue.activation == Activation::kNone) return;
#pragma unroll
  for (int at = 0; at < kCount; ++at) {
    float& sum = sums[at / kColumns][at % kColumns];
    sum = Activate(epilogue.activation, sum);
  }
}

__device__ __forceinline__ float Finish(const Epilogue& epilogue, float sum, int channel,
                                        int64_t offset) {
  float sums[1][1] = {{sum}};
  const int channels[] = {channel}, columns[] = {0};
  const int64_t rows[] = {offset};
  Finish(epilogue, sums, channels, rows, columns);
  return sums[0][0];
}

}  // namespace pterun::cuda::products
