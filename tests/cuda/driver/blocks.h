// Runs a kernel's threads on the host, a block at a time. Every kernel's source includes this.
#pragma once

#include <cstddef>
#include <cstdint>

namespace test_driver {

struct Index {
  unsigned x, y, z;
};
inline Index threadIdx, blockIdx, blockDim, gridDim;

struct Kernel {
  const char* name;
  int max_threads;
  size_t argument_bytes;
  void (*run)(const void* arguments);
};

// Lets cuModuleGetFunction find a kernel.
struct Registration {
  explicit Registration(const Kernel& kernel);
};

// How a kernel can end. CUDA has an error for each but the first.
enum class Outcome { kFinished, kIllegalAddress, kMisalignedAddress, kFailed };

// Blocks and threads take turns in an order that the seed decides. One launch runs at a time.
Outcome RunKernel(const Kernel& kernel, Index grid, unsigned threads, const void* arguments,
                  uint64_t seed);

// Whether the caller is one of a kernel's threads.
bool IsInKernel();

// The rest is for those threads.

// Reports the problem, with the kernel and the thread, and ends the launch.
[[noreturn, gnu::format(printf, 2, 3)]] void Abandon(Outcome outcome, const char* format, ...);

void Barrier(const char* file, int line);

enum class Meeting : uint8_t { kSync, kBallot, kShuffle, kShuffleUp, kShuffleDown, kShuffleXor };
// Waits for the mask's lanes. Gives their ballot, or the value of the lane `source`.
uint64_t Meet(Meeting kind, unsigned mask, uint64_t value, int source);

// At times lets other threads go first.
void MayPreempt();

}  // namespace test_driver
