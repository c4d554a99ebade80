// A CUDA driver for tests. It is declared by NVIDIA's own cuda.h, refuses what a real one would,
// and runs the kernels' threads on the host: in shuffled order, several at once.

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <string>
#include <thread>
#include <vector>

#pragma GCC visibility push(default)
#include "cuda.h"

// What the tests set and read.
extern "C" {
int test_sm = 90;
int test_host_threads = 1;
const char* test_failing_kernel = "";
int test_launches, test_loads, test_context_depth, test_last_device;
CUstream test_last_stream;
}
#pragma GCC visibility pop

#include "wheels/cclabel/src/threads.h"

struct CUctx_st {
  int device;
};
struct CUmod_st {
  CUcontext context;
};
struct CUfunc_st {
  const char* name;
  void (*run)(const cclabel::Job&, int64_t);
};

namespace {

#define TEST_KERNEL(name) {#name, cclabel::name},
CUfunc_st kernels[] = {CCLABEL_FOR_EACH_KERNEL(TEST_KERNEL)};
CUctx_st contexts[] = {{0}, {1}};
CUmod_st modules[] = {{&contexts[0]}, {&contexts[1]}};
bool initialized = false;
thread_local std::vector<CUcontext> stack;

template <typename T>
T At(const char* bytes, size_t offset) {
  T value;
  std::memcpy(&value, bytes + offset, sizeof(T));
  return value;
}

// A fatbin is a header, then entries that each start with their kind, sizes and sm.
bool HasCodeFor(const char* fatbin, int sm) {
  const char* entry = fatbin + At<uint16_t>(fatbin, 6);
  for (const char* end = entry + At<uint64_t>(fatbin, 8); entry < end;) {
    const bool is_ptx = At<uint16_t>(entry, 0) == 1;
    const int built_for = At<int32_t>(entry, 28);
    if (built_for <= sm && (is_ptx || built_for / 10 == sm / 10)) return true;
    entry += At<uint32_t>(entry, 4) + At<uint64_t>(entry, 8);
  }
  return false;
}

}  // namespace

CUresult cuInit(unsigned flags) {
  initialized = true;
  return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  *name = error == CUDA_ERROR_LAUNCH_FAILED ? "CUDA_ERROR_LAUNCH_FAILED" : nullptr;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// Handles differ from ordinals, so that mixing them up shows.
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = 100 + ordinal;
  return !initialized  ? CUDA_ERROR_NOT_INITIALIZED
         : ordinal > 1 ? CUDA_ERROR_INVALID_DEVICE
                       : CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? test_sm / 10
           : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? test_sm % 10
                                                                       : -1;
  return device < 100 ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  if (device < 100) return CUDA_ERROR_INVALID_DEVICE;
  *context = &contexts[device - 100];
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  stack.push_back(context);
  ++test_context_depth;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (stack.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  *context = stack.back();
  stack.pop_back();
  --test_context_depth;
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  if (stack.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  const char* fatbin = static_cast<const char*>(image);
  if (uintptr_t(image) % 8 || At<uint32_t>(fatbin, 0) != 0xBA55ED50)
    return CUDA_ERROR_INVALID_IMAGE;
  if (!HasCodeFor(fatbin, test_sm)) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  *module = &modules[stack.back()->device];
  ++test_loads;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  if (stack.empty() || module->context != stack.back()) return CUDA_ERROR_INVALID_CONTEXT;
  *function = std::ranges::find(kernels, std::string(name), &CUfunc_st::name);
  return *function == std::end(kernels) ? CUDA_ERROR_NOT_FOUND : CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** arguments, void** extra) {
  if (stack.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  if (grid_x < 1 || grid_x > INT32_MAX || block_x < 1 || block_x > 1024 ||
      grid_y * grid_z * block_y * block_z != 1 || shared_bytes || extra) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (std::strcmp(function->name, test_failing_kernel) == 0) return CUDA_ERROR_LAUNCH_FAILED;
  test_last_device = stack.back()->device;
  test_last_stream = stream;

  const cclabel::Job job = *static_cast<const cclabel::Job*>(arguments[0]);
  std::vector<int64_t> order(int64_t{grid_x} * block_x);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937(++test_launches));
  std::vector<std::jthread> workers;
  for (int worker = 0; worker < test_host_threads; ++worker) {
    workers.emplace_back([&, worker] {
      for (size_t i = worker; i < order.size(); i += test_host_threads) {
        cclabel::Stride(function->run, job, order[i], int64_t(order.size()));
      }
    });
  }
  return CUDA_SUCCESS;
}
