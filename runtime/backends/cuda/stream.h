#pragma once

#include <memory>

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

// A CUDA stream, for one thread at a time. Its functions throw.
class Stream {
 public:
  // Makes the GPU's context the calling thread's, for as long as it lives. The rest needs one.
  class Scope {
   public:
    explicit Scope(const Stream& stream);
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    // A Context::Scope, which would bring cuda.h into every operator.
    alignas(void*) std::byte storage_[2 * sizeof(void*)];
  };

  // What a library such as cuBLASLt keeps for each stream. It is destroyed within a Scope.
  struct Attachment {
    virtual ~Attachment() = default;
  };

  // These two need a Context::Scope.
  explicit Stream(Gpu& gpu);
  ~Stream();

  Gpu& gpu() const { return gpu_; }
  void* handle() const;                    // The CUstream.
  Fault* fault() const { return fault_; }  // As kernels address it.
  bool is_recording() const { return is_recording_; }

  // The stream's one attachment, made on first use.
  template <std::derived_from<Attachment> T>
  T& State() {
    if (!attachment_) attachment_ = std::make_unique<T>();
    return static_cast<T&>(*attachment_);
  }

  // These do not wait, and so can be recorded.
  template <typename Arguments>
  void Launch(const Kernel<Arguments>& kernel, Grid grid, const Arguments& arguments) {
    Launch(kernel.name, kernel.threads, grid, &arguments);
  }
  void CopyBytes(void* to, const void* from, int64_t bytes);
  void Zero(void* data, int64_t bytes);

  // As pterun/device.h describes them. A recording is a CUgraphExec.
  void Upload(void* to, const void* from, int64_t bytes);
  void Download(void* to, const void* from, int64_t bytes);
  void Wait();
  void Follow(void* callers_stream);
  void BeginRecording();
  void* EndRecording();
  void Replay(void* recording);

 private:
  struct Resources;

  void Launch(const char* name, int threads, Grid grid, const void* arguments);
  void RefuseWhileRecording(const char* what) const;
  void AbandonRecording();

  Gpu& gpu_;
  const std::unique_ptr<Resources> own_;
  Fault* fault_ = nullptr;
  bool is_recording_ = false;
  std::unique_ptr<Attachment> attachment_;
};

}  // namespace pterun::cuda
