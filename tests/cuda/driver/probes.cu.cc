// Kernels for test_test_driver.py. Most have a mistake, which `is_faulty` switches on.

#include "tests/cuda/driver/prelude.h"

namespace {

struct Probe {
  int* data;
  int64_t is_faulty;
};

#define PROBE(name)                                       \
  void name(const Probe& p);                              \
  TEST_DRIVER_REGISTER(name, "probe_" #name, 128, Probe); \
  void name(const Probe& p)

PROBE(Increment) { ++p.data[blockIdx.x * blockDim.x + threadIdx.x]; }

// data[0] counts, and the rest gets the threads in the order in which they come.
PROBE(Queue) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  p.data[1 + atomicAdd(p.data, 1)] = block * blockDim.x + threadIdx.x;
}

PROBE(Count) {
  for (int seen = *p.data; atomicCAS(p.data, seen, seen + 1) != seen && !p.is_faulty;) {
    seen = *p.data;
  }
}

PROBE(Reverse) {
  __shared__ int tile[128];
  tile[threadIdx.x] = threadIdx.x;
  if (p.is_faulty) {
    __syncwarp();
  } else {
    __syncthreads();
  }
  p.data[blockIdx.x * 128 + threadIdx.x] = tile[127 - threadIdx.x];
}

PROBE(ReverseTwice) {
  __shared__ int tile[128];
  int value = threadIdx.x;
  for (int round = 0; round < 2; ++round) {
    tile[threadIdx.x] = value;
    __syncthreads();
    value = tile[127 - threadIdx.x];
    if (!p.is_faulty) __syncthreads();
  }
  p.data[blockIdx.x * 128 + threadIdx.x] = value;
}

template <typename T>
T& SharedValue() {
  __shared__ T value;
  return value;
}

// Only one block sets it.
PROBE(Inherit) {
  if (threadIdx.x == 0 && blockIdx.x == 3) SharedValue<int>() = 7;
  __syncthreads();
  p.data[blockIdx.x] = SharedValue<int>();
}

PROBE(Shuffles) {
  const int value = threadIdx.x;
  int* const to = p.data + 6 * threadIdx.x;
  to[0] = __shfl_sync(~0u, value, 11, 8);
  to[1] = __shfl_up_sync(~0u, value, 3, 16);
  to[2] = __shfl_down_sync(~0u, double(value), 3, 16);
  to[3] = __shfl_xor_sync(~0u, int64_t{value} << 40, 5) >> 40;
  to[4] = __shfl_xor_sync(value & 16 ? 0xffff0000 : 0xffff, float(value), 1);
  if (value % 32 < 20) to[5] = __ballot_sync(~0u, value % 3 == 0);
}

PROBE(LeaveBeforeBarrier) {
  if (p.is_faulty && threadIdx.x > 100) return;
  __syncthreads();
}

PROBE(TwoBarriers) {
  if (p.is_faulty && threadIdx.x < 32) {
    __syncthreads();
    return;
  }
  __syncthreads();
}

PROBE(LeaveBeforeShuffle) {
  if (p.is_faulty && threadIdx.x == 5) return;
  __shfl_xor_sync(~0u, 1, 1);
}

PROBE(SkipShuffle) {
  if (!p.is_faulty || threadIdx.x != 5) __shfl_xor_sync(~0u, 1, 1);
  __syncthreads();
}

PROBE(MaskWithoutOwnLane) { __syncwarp(~0u << p.is_faulty); }

PROBE(MixShuffles) {
  if (p.is_faulty && threadIdx.x == 5) {
    __shfl_up_sync(~0u, 1, 1);
  } else {
    __shfl_down_sync(~0u, 1, 1);
  }
}

PROBE(LoadVector) { p.data[0] = __ldg(reinterpret_cast<const int4*>(p.data + 4 - p.is_faulty)).y; }

PROBE(StoreVector) { *reinterpret_cast<float2*>(p.data + p.is_faulty) = {1, 2}; }

PROBE(OverrunTile) {
  __shared__ int tile[2][128];
  tile[0][threadIdx.x + p.is_faulty] = 1;
  __syncthreads();
  p.data[0] = tile[0][0];
}

PROBE(Divide) { p.data[0] = int64_t{p.data[1]} / (1 - p.is_faulty); }

}  // namespace
