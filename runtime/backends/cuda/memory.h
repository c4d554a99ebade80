#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "runtime/backends/cuda/driver/context.h"

namespace pterun::cuda {

inline CUdeviceptr Address(const void* data) { return reinterpret_cast<CUdeviceptr>(data); }

// A GPU's memory. Any thread may use it, within a Context::Scope.
//
// An output belongs to the caller, who may drop it while streams that we know nothing of still read
// it. So its block waits in quarantine until the whole GPU has been idle, and only then serves
// again. Waiting for the GPU is slow, so it is done for many blocks at once.
class Memory {
 public:
  explicit Memory(const Context& context) : context_(context), driver_(context.driver()) {}

  void* Allocate(size_t bytes);
  // No stream uses it any more.
  void Free(void* data);

  void* AllocateOutput(size_t bytes);
  void FreeOutput(void* data);

  // Call these around each capture, which waiting for the whole GPU would spoil.
  void BeginCapture();
  void EndCapture();

 private:
  struct Block {
    void* data;
    size_t bytes;
  };

  void* TakeCached(size_t bytes);
  bool QuarantineExceeds(size_t blocks, size_t bytes);
  void EndQuarantine();
  void TrimCache(size_t kept_bytes);

  const Context& context_;
  const Driver& driver_;

  // Held while waiting for the GPU, so that no capture starts. Taken before `blocks_mutex_`.
  std::mutex waiting_mutex_;
  std::atomic<int> captures_ = 0;

  std::mutex blocks_mutex_;
  std::unordered_map<void*, size_t> output_bytes_;  // Of each block, in whatever state.
  std::deque<Block> quarantine_;                    // Oldest first.
  size_t quarantine_bytes_ = 0;
  std::deque<Block> cache_;  // Oldest first.
  size_t cache_bytes_ = 0;
};

}  // namespace pterun::cuda
