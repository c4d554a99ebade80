// Lets Python launch the kernels, through the driver loader that pterun's CUDA backend has too.

#include <cstdio>
#include <exception>

#include "runtime/backends/cuda/driver/context.h"
#include "wheels/cclabel/src/export.h"

// Puts a kernel on one of the GPU's streams. If that fails, it returns false and says why in
// `error`.
CCLABEL_EXPORT bool cclabel_launch(int gpu, CUstream stream, const char* kernel, unsigned blocks,
                                   unsigned threads, void* job, char* error, size_t error_bytes) {
  using pterun::cuda::Context;
  try {
    const Context& context = Context::Open(gpu);
    const Context::Scope scope(context);
    PTERUN_CHECKED(context.driver(), cuLaunchKernel, context.Function(kernel), blocks, 1, 1,
                   threads, 1, 1, 0, stream, &job, nullptr);
    return true;
  } catch (const std::exception& failure) {
    std::snprintf(error, error_bytes, "%s", failure.what());
    return false;
  }
}
