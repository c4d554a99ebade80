// Turns a kernel's bad accesses into CUDA's errors.
#pragma once

#include <cstdint>

namespace test_driver {

// What fresh memory holds. It reads as NaN, or as -1.
inline constexpr uint8_t kJunk = 0xff;

// Says whose memory kernels may touch from now on.
void AllowAccesses(int device, bool to_host_memory);

// While one lives, a kernel that would crash the process fails instead.
class SignalsAsFaults {
 public:
  SignalsAsFaults();
  ~SignalsAsFaults();
};

}  // namespace test_driver
