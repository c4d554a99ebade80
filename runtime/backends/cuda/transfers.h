#pragma once

#include <vector>

#include "runtime/backends/cuda/driver/driver.h"

namespace pterun::cuda {

// One stream's copies between the host and the GPU. All of it needs a Context::Scope.
//
// The caller's memory may be pageable, in which case the driver's copy may block, or pinned, in
// which case it reads the bytes after returning. So what fits goes through a pinned buffer of our
// own.
class Transfers {
 public:
  Transfers(const Driver& driver, CUstream stream) : driver_(driver), stream_(stream) {}
  Transfers(const Transfers&) = delete;
  ~Transfers();

  // Has read the host's bytes when it returns.
  void Upload(void* to, const void* from, size_t bytes);
  // The bytes arrive by the end of the next Finish().
  void Download(void* to, const void* from, size_t bytes);
  // Waits for all of the stream's work.
  void Finish();

 private:
  struct Delivery {
    void* to;
    const void* staged;
    size_t bytes;
  };

  // Room that lasts until the next Finish(), or null if the copy must do without.
  void* Stage(size_t bytes);

  const Driver& driver_;
  const CUstream stream_;
  void* buffer_ = nullptr;
  size_t capacity_ = 0;
  size_t used_ = 0;
  std::vector<Delivery> deliveries_;
};

}  // namespace pterun::cuda
