#pragma once

#include <cstdint>

namespace pterun::cuda {

// One GPU's primary context, with our kernels loaded. It lasts as long as the process.
class Gpu {
 public:
  // Throws an error that says what to do if there is no such GPU, or it cannot be used.
  static Gpu& Open(int index);

  int multiprocessors() const { return multiprocessors_; }
  // 90 for sm_90.
  int sm() const { return sm_; }

 private:
  int multiprocessors_;
  int sm_;
};

}  // namespace pterun::cuda
