// NVIDIA's driver, loaded on first use. Everything here throws an Error that says what to do.
#pragma once

#include "cuda.h"

// A CUDA 12.0 driver has all of these. cuda.h's macros turn some into their versioned names, such
// as cuMemAlloc_v2, both here and where they are called.
#define PTERUN_FOR_EACH_DRIVER_FUNCTION(X) \
  X(cuCtxPopCurrent)                       \
  X(cuCtxPushCurrent)                      \
  X(cuCtxSynchronize)                      \
  X(cuDeviceGet)                           \
  X(cuDeviceGetAttribute)                  \
  X(cuDeviceGetCount)                      \
  X(cuDevicePrimaryCtxRelease)             \
  X(cuDevicePrimaryCtxRetain)              \
  X(cuEventCreate)                         \
  X(cuEventDestroy)                        \
  X(cuEventRecord)                         \
  X(cuGraphDestroy)                        \
  X(cuGraphExecDestroy)                    \
  X(cuGraphInstantiateWithFlags)           \
  X(cuGraphLaunch)                         \
  X(cuInit)                                \
  X(cuLaunchKernel)                        \
  X(cuMemAlloc)                            \
  X(cuMemFree)                             \
  X(cuMemFreeHost)                         \
  X(cuMemGetInfo)                          \
  X(cuMemHostAlloc)                        \
  X(cuMemHostGetDevicePointer)             \
  X(cuMemcpyDtoDAsync)                     \
  X(cuMemcpyDtoHAsync)                     \
  X(cuMemcpyHtoDAsync)                     \
  X(cuMemsetD8Async)                       \
  X(cuModuleGetFunction)                   \
  X(cuModuleLoadData)                      \
  X(cuStreamBeginCapture)                  \
  X(cuStreamCreate)                        \
  X(cuStreamDestroy)                       \
  X(cuStreamEndCapture)                    \
  X(cuStreamIsCapturing)                   \
  X(cuStreamSynchronize)                   \
  X(cuStreamWaitEvent)                     \
  X(cuThreadExchangeStreamCaptureMode)

// Calls a function of the driver, and throws if it fails.
#define PTERUN_CHECKED(driver, function, ...) \
  (driver).Check((driver).function(__VA_ARGS__), #function)

namespace pterun::cuda {

inline constexpr char kFreeMemory[] =
    "Free some of the GPU's memory (nvidia-smi shows who has it, and torch.cuda.empty_cache() "
    "gives "
    "back torch's), or choose another GPU.";

struct Driver {
  // Loads and starts it, unless that is done. A failure is not remembered.
  static const Driver& Get();

  void Check(CUresult result, const char* function) const {
    if (result != CUDA_SUCCESS) [[unlikely]]
      Fail(result, function);
  }
  [[noreturn]] void Fail(CUresult result, const char* function) const;

  int version = 0;  // The latest CUDA that it supports: 12080 for 12.8.
  decltype(&::cuGetErrorName) cuGetErrorName = nullptr;
#define PTERUN_MEMBER(function) decltype(&::function) function = nullptr;
  PTERUN_FOR_EACH_DRIVER_FUNCTION(PTERUN_MEMBER)
#undef PTERUN_MEMBER
};

// CUDA does not survive fork(). Call this before taking any lock, which the child may find held.
void RefuseForkedChild();

}  // namespace pterun::cuda
