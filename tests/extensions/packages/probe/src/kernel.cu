#include <c10/cuda/CUDAStream.h>

namespace {
__global__ void Double(float* values) { *values = TIMES(*values, 2); }
}  // namespace

void Launch(float* values, int count) {
  Double<<<1, count, 0, c10::cuda::getCurrentCUDAStream()>>>(values);
}
