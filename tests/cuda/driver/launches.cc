// The driver's functions for modules and kernels.

#include <cstring>
#include <map>
#include <string>

#include "tests/cuda/driver/accesses.h"
#include "tests/cuda/driver/api.h"
#include "tests/cuda/driver/blocks.h"

using namespace test_driver;

struct CUfunc_st {
  Kernel kernel;
  CUcontext context;
};

struct CUmod_st {
  CUcontext context;
  std::map<std::string, CUfunc_st> functions = {};
};

namespace {

// Every module has them all. Null until the first is registered.
std::map<std::string, Kernel>* kernels;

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

void Run(const CUfunc_st& function, Index grid, unsigned threads, const void* arguments) {
  ++Counter(std::string("kernel:") + function.kernel.name);
  AllowAccesses(function.context->device, settings.host_memory);
  const uint64_t seed = (settings.seed << 32) + ++Counter("order");
  CUresult& error = function.context->error;
  switch (RunKernel(function.kernel, grid, threads, arguments, seed)) {
    case Outcome::kFinished: break;
    case Outcome::kIllegalAddress: error = CUDA_ERROR_ILLEGAL_ADDRESS; break;
    case Outcome::kMisalignedAddress: error = CUDA_ERROR_MISALIGNED_ADDRESS; break;
    case Outcome::kFailed: error = CUDA_ERROR_LAUNCH_FAILED; break;
  }
}

}  // namespace

Registration::Registration(const Kernel& kernel) {
  if (!kernels) kernels = new std::map<std::string, Kernel>;
  kernels->emplace(kernel.name, kernel);
}

// A line for each kernel: its name, most threads and bytes of arguments.
extern "C" [[gnu::visibility("default")]] const char* test_kernels() {
  thread_local std::string text;
  text.clear();
  for (const auto& [name, kernel] : *kernels) {
    text += name + " " + std::to_string(kernel.max_threads) + " " +
            std::to_string(kernel.argument_bytes) + "\n";
  }
  return text.c_str();
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return Call(__func__, Needs::kContext, [&] {
    const char* fatbin = static_cast<const char*>(image);
    Require(uintptr_t(image) % 8 == 0 && At<uint32_t>(fatbin, 0) == 0xBA55ED50,
            "that is no aligned fatbin", CUDA_ERROR_INVALID_IMAGE);
    if (!HasCodeFor(fatbin, settings.sm)) throw CUDA_ERROR_NO_BINARY_FOR_GPU;
    *module = new CUmod_st{&Current()};
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return Call(__func__, Needs::kContext, [&] {
    Require(module->context == &Current(), "the module is another context's",
            CUDA_ERROR_INVALID_CONTEXT);
    if (!kernels->contains(name)) throw CUDA_ERROR_NOT_FOUND;
    *function = &(module->functions[name] = {kernels->at(name), module->context});
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  return Call(__func__, Needs::kContext, [&] {
    Require(function && function->context == &Current(), "the kernel is not the current context's",
            CUDA_ERROR_INVALID_HANDLE);
    const Kernel& kernel = function->kernel;
    Require(grid_x && grid_y && grid_z && block_x, "the launch is empty");
    Require(grid_x <= INT32_MAX && grid_y <= 65535 && grid_z <= 65535, "the grid is too large");
    Require(block_x <= std::min(1024u, unsigned(kernel.max_threads)), "the block is too large");
    Require(kernel.argument_bytes <= 4096, "the parameters are too large");
    Require(block_y == 1 && block_z == 1 && !shared_bytes && parameters && !extra,
            "the test driver has only blocks along x, static shared memory and kernelParams");

    std::vector<uintptr_t> words((kernel.argument_bytes + 7) / 8);
    std::memcpy(words.data(), parameters[0], kernel.argument_bytes);
    Counter("last_device") = Current().device;
    Counter("last_stream") = intptr_t(stream);
    const Index grid{grid_x, grid_y, grid_z};
    Enqueue(stream, {[=] { Run(*function, grid, block_x, words.data()); }, words});
  });
}
