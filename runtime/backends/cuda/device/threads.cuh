// What the threads of a launch do together.
#pragma once

#include "runtime/backends/cuda/device/kernel.h"

namespace pterun::cuda {

inline constexpr unsigned kWholeWarp = 0xffffffff;

__device__ __forceinline__ int64_t ThreadInGrid() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}
__device__ __forceinline__ int64_t ThreadsInGrid() { return int64_t{gridDim.x} * blockDim.x; }

// Every thread of the warp must call it, and each gets the result.
template <typename T, typename Combine>
__device__ __forceinline__ T ReduceWarp(T value, Combine combine) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kWholeWarp, value, distance));
  }
  return value;
}

// Whether the index lies in [0, size). If not, the call will fail.
__device__ __forceinline__ bool CheckIndex(int64_t index, int64_t size, Fault* fault) {
  if (index >= 0 && index < size) return true;
  if (atomicExch(&fault->is_set, 1) == 0) {
    fault->index = index;
    fault->size = size;
  }
  return false;
}

}  // namespace pterun::cuda
