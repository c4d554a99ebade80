#include "runtime/backends/cuda/device/caches.h"
#include "runtime/backends/cuda/device/elements.cuh"
#include "runtime/backends/cuda/device/threads.cuh"

namespace pterun::cuda {

PTERUN_KERNEL(UpdateCacheAtPositions) {
  __shared__ int is_dropped;
  if (threadIdx.x == 0) is_dropped = 0;
  __syncthreads();
  const int64_t entry = blockIdx.x, position = p.positions[entry];
  const int64_t batch_end = (entry / p.tokens + 1) * p.tokens;
  for (int64_t other = threadIdx.x; other < p.starts.count; other += blockDim.x) {
    const bool replaces = other > entry && other < batch_end && p.positions[other] == position;
    if (!CheckIndex(p.positions[other], p.capacity, p.fault) || replaces)
      atomicExch(&is_dropped, 1);
  }
  __syncthreads();
  if (is_dropped) return;
  const auto start = p.starts.Locate(entry);
  for (int64_t i = threadIdx.x; i < p.entry.count; i += blockDim.x) {
    const auto at = p.entry.Locate(i);
    CopyWord(p.cache, start.of[0] + position * p.position_stride + at.of[0], p.entries,
             start.of[1] + at.of[1], p.element_bytes);
  }
}

PTERUN_KERNEL(DequantizeTokens) {
  for (int64_t i = ThreadInGrid(); i < p.layout.count; i += ThreadsInGrid()) {
    const auto at = p.layout.Locate(i);
    p.to[at.of[0]] = float(p.from[at.of[1]] - p.zero_points[at.of[2]]) * p.scales[at.of[3]];
  }
}

}  // namespace pterun::cuda
