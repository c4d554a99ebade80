// Locks that survive fork(). A child has only the thread that forked, so an ordinary mutex that
// another thread held stays locked there for ever.
#pragma once

#include <atomic>
#include <cstdint>

namespace pterun {

// 1 in the first process, and one more in a child than in its parent.
uint32_t ForkDepth();

// Differs between a parent and each of its children, and is the same in a rerun that forks alike.
uint64_t ForkLineage();

// For a few statements that take no other lock and call no callback. fork() waits for its holder,
// so a child finds the guarded data whole.
class BriefMutex {
 public:
  void lock();
  void unlock();
};

// For work that may take seconds. fork() does not wait: a child finds it unlocked, so the work must
// leave nothing half done that others can see.
class SlowMutex {
 public:
  void lock();
  void unlock() { holder_depth_.store(0, std::memory_order_release); }

 private:
  std::atomic<uint32_t> holder_depth_ = 0;
};

// Lets other threads run. `attempt` counts from 0: the first waits are short.
void BackOff(int64_t attempt);

}  // namespace pterun
