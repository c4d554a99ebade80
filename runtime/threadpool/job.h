#pragma once

#include <cstddef>

namespace pterun {

// What a job runs. One of the two functions is set.
struct Tasks {
  void (*plain)(void* context, size_t index);
  void (*with_slot)(void* context, size_t index, int slot);
  void* context;

  void Run(size_t index, int slot) const {
    if (plain) return plain(context, index);
    with_slot(context, index, slot);
  }
};

// What a thread may use for the jobs that it runs.
struct Allowance {
  int threads;       // Itself included.
  int first_worker;  // Where it starts to look for idle workers.
  int workers;       // It takes none from this number up.
  int capacity;      // The threads that all callers and workers together may keep busy.
};

// Of `threads` threads, how many go to the slots below `slot`, in a job that has `width` slots. A
// job with fewer tasks than threads thus leaves the rest to the jobs that its tasks run.
inline int ThreadsBefore(int slot, int width, int threads) { return threads * slot / width; }

inline int ThreadsOf(int slot, int width, int threads) {
  return ThreadsBefore(slot + 1, width, threads) - ThreadsBefore(slot, width, threads);
}

}  // namespace pterun
