#pragma once

#include "runtime/backends/cuda/device/kernel.h"
#include "runtime/backends/cuda/gpu.h"
#include "runtime/support/dims.h"

namespace pterun::cuda {

// A launch's blocks. A grid that is empty launches nothing, and one past CUDA's limits is an error.
struct Grid {
  int64_t x = 1;
  int64_t y = 1;
  int64_t z = 1;
};

// For a kernel that steps over `count` items by ThreadsInGrid().
template <typename Arguments>
Grid GridFor(const Kernel<Arguments>& kernel, int64_t count) {
  return {std::min<int64_t>(CeilDiv(count, kernel.threads), 1 << 20)};
}

// A CUDA stream, for one thread at a time. Nothing here waits, so all of it can be recorded.
class Stream {
 public:
  // Makes the GPU's context the calling thread's, for as long as it lives. The rest needs one.
  class Scope {
   public:
    explicit Scope(const Stream& stream);
    Scope(const Scope&) = delete;
    ~Scope();
  };

  Gpu& gpu() const { return gpu_; }
  void* handle() const { return handle_; }  // The CUstream.
  Fault* fault() const { return fault_; }   // As kernels address it.

  template <typename Arguments>
  void Launch(const Kernel<Arguments>& kernel, Grid grid, const Arguments& arguments) {
    Launch(kernel.name, kernel.threads, grid, &arguments);
  }
  void CopyBytes(void* to, const void* from, int64_t bytes);
  void Zero(void* data, int64_t bytes);

 private:
  void Launch(const char* name, int threads, Grid grid, const void* arguments);

  Gpu& gpu_;
  void* handle_;
  Fault* fault_;
};

}  // namespace pterun::cuda
