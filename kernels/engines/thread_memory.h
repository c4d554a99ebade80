#pragma once

#include "kernels/core/workspace.h"
#include "runtime/support/parallel.h"

namespace pterun {

// A stride for rows of at least so many floats: an odd number of cache lines, or the rows would
// crowd into few cache sets.
inline int64_t SpreadOverCache(int64_t floats) { return (CeilDiv(floats, 16) | 1) * 16; }

// Scratch memory for each thread. It is reserved before their number is known, so it comes as many
// slots, of which only as many are touched as threads take part.
class ThreadMemory {
 public:
  static constexpr int64_t kMaxSlots = PTERUN_MAX_THREADS;

  // `tasks` is the most that will be run.
  ThreadMemory(Workspace& space, int64_t tasks, int64_t floats)
      : floats_(RoundUp(std::max<int64_t>(floats, 1), 16)),
        slots_(std::min(tasks, std::clamp(kUsualLimit / floats_, kFewestSlots, kMaxSlots))),
        memory_(space.Take<float>(slots_ * floats_)) {}

  int64_t slots() const { return slots_; }
  float* At(int64_t slot) const { return memory_ + slot * floats_; }

  // Calls run(task, memory, slot) on the pool.
  template <typename Run>
  void ForEach(int64_t tasks, const Run& run) const {
    ParallelForSlots(tasks, int(slots_),
                     [&](int64_t task, int slot) { run(task, At(slot), slot); });
  }

 private:
  static constexpr int64_t kUsualLimit = 1 << 26;  // Floats.
  static constexpr int64_t kFewestSlots = 8;

  const int64_t floats_;
  const int64_t slots_;
  float* const memory_;
};

}  // namespace pterun
