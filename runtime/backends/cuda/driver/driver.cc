#include "runtime/backends/cuda/driver/driver.h"

#include <atomic>
#include <cstdlib>

#include "runtime/backends/cuda/driver/advice.h"
#include "runtime/backends/cuda/driver/device_code.h"
#include "runtime/backends/cuda/driver/shared_library.h"
#include "runtime/support/error.h"

#ifndef _WIN32
#include <pthread.h>
#endif

namespace pterun::cuda {
namespace {

constinit std::atomic<const Driver*> loaded = nullptr;
// How many threads have started CUDA, or are starting it.
constinit std::atomic<int> starters = 0;
// Changes only in a child that has no other thread yet.
constinit bool is_forked_child = false;

#ifdef _WIN32
constexpr char kLibrary[] = "nvcuda.dll";
#else
constexpr char kLibrary[] = "libcuda.so.1";

[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { is_forked_child = starters > 0; });
#endif

constexpr char kForked[] =
    "CUDA was started before this process was forked, and a child cannot use it. Start the process "
    "with multiprocessing's 'spawn' method, or fork before anything uses the GPU.";

constexpr char kInstallDriver[] =
    "Install the driver, or give the container a GPU (docker run --gpus all), or use the CPU.";

std::string ExplainNoGpu() {
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    return Text("NVIDIA's driver sees no GPU, and CUDA_VISIBLE_DEVICES is '", visible,
                "'. Unset that, or set it to a GPU that nvidia-smi lists.");
  }
  return "NVIDIA's driver sees no GPU. Check that nvidia-smi lists one, or use the CPU.";
}

// After these the context refuses all work.
bool IsFatal(CUresult result) {
  switch (result) {
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_MISALIGNED_ADDRESS: return true;
    default: return false;
  }
}

Driver Load() {
  const SharedLibrary library = SharedLibrary::Open(kLibrary);
  if (!library) {
    Throw(PTERUN_ERROR_UNSUPPORTED, "cannot load NVIDIA's driver, ", library.failure(), ". ",
          kInstallDriver);
  }
  Driver driver;
  library.Bind(driver.cuGetErrorName, "cuGetErrorName");

  // Before the rest, which an old driver may lack. Cubins load on any driver of their CUDA's major.
  decltype(&cuDriverGetVersion) get_version;
  library.Bind(get_version, "cuDriverGetVersion");
  driver.Check(get_version(&driver.version), "cuDriverGetVersion");
  if (CudaMajor(driver.version) < CudaMajor(kDeviceCode.installed.cuda)) {
    Throw(PTERUN_ERROR_UNSUPPORTED, ExplainOldDriver(driver.version));
  }

#define PTERUN_QUOTED(versioned_name) #versioned_name
#define PTERUN_BIND(function) library.Bind(driver.function, PTERUN_QUOTED(function));
  PTERUN_FOR_EACH_DRIVER_FUNCTION(PTERUN_BIND)

  ++starters;
  if (const CUresult result = driver.cuInit(0)) {
    --starters;
    // This is all that the driver says in the child of a process where torch, say, had started it.
    if (result == CUDA_ERROR_NOT_INITIALIZED) {
      Throw(PTERUN_ERROR_STATE, "NVIDIA's driver does not start (CUDA_ERROR_NOT_INITIALIZED). ",
            "Most likely ", kForked);
    }
    driver.Fail(result, "cuInit");
  }
  return driver;
}

}  // namespace

// It takes no lock, so a fork at any moment leaves none held. Threads that race each load it.
const Driver& Driver::Get() {
  RefuseForkedChild();
  const Driver* known = loaded;
  if (known) return *known;
  auto fresh = std::make_unique<const Driver>(Load());
  return loaded.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
}

void Driver::Fail(CUresult result, const char* function) const {
  const char* name = nullptr;
  if (cuGetErrorName(result, &name) != CUDA_SUCCESS || !name) name = "error";
  const std::string failure = Text(function, " failed with ", name, " (", int(result), ")");
  switch (result) {
    case CUDA_ERROR_STUB_LIBRARY:
      Throw(PTERUN_ERROR_UNSUPPORTED, kLibrary,
            " is the CUDA toolkit's stub, not NVIDIA's driver. ",
            "Take the toolkit's stubs folder off the library search path. ", kInstallDriver);
    case CUDA_ERROR_NO_DEVICE: Throw(PTERUN_ERROR_UNSUPPORTED, ExplainNoGpu());
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
      Throw(PTERUN_ERROR_UNSUPPORTED, failure, ": ", kLibrary,
            " does not match the running driver. ",
            "Reboot if that was just updated, or take any compat folder off the library search "
            "path.");
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
      Throw(PTERUN_ERROR_UNSUPPORTED, failure, ": the GPU's compute mode keeps this process out. ",
            "Choose another GPU, or stop the process that nvidia-smi shows on it.");
    case CUDA_ERROR_OUT_OF_MEMORY:
      Throw(PTERUN_ERROR_LIMIT, "out of memory: ", failure, ". ", kFreeMemory);
    default:
      Throw(
          PTERUN_ERROR_EXECUTION, failure,
          IsFatal(result) ? ". The GPU takes no more work from this process, so restart it." : "");
  }
}

void RefuseForkedChild() {
  if (is_forked_child) Throw(PTERUN_ERROR_STATE, kForked);
}

}  // namespace pterun::cuda
