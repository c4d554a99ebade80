#include "wheels/cclabel/src/threads.h"

#define CCLABEL_KERNEL(name)                                                                     \
  extern "C" __global__ void name(const cclabel::Job job) {                                      \
    cclabel::Stride([](const cclabel::Job& job, int64_t thread) { cclabel::name(job, thread); }, \
                    job, int64_t{blockIdx.x} * blockDim.x + threadIdx.x,                         \
                    int64_t{gridDim.x} * blockDim.x);                                            \
  }

CCLABEL_FOR_EACH_KERNEL(CCLABEL_KERNEL)
