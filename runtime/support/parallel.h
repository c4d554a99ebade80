#pragma once

#include <atomic>
#include <exception>

#include "pterun/threadpool.h"
#include "runtime/support/dims.h"

namespace pterun {

// While it lives, this thread's jobs use `threads` threads (0 for the process-wide setting), and
// the pool leaves this thread a core.
class WorkScope {
 public:
  explicit WorkScope(int threads) : previous_(pterun_use_threads(threads)) { pterun_begin_work(); }
  WorkScope(const WorkScope&) = delete;
  WorkScope& operator=(const WorkScope&) = delete;
  ~WorkScope() {
    pterun_end_work();
    pterun_use_threads(previous_);
  }

 private:
  const int previous_;
};

// Calls task(index, slot) on at most `slots` threads of the pool, each with its own slot. If tasks
// throw, one of the exceptions is rethrown at the end.
template <typename Task>
void ParallelForSlots(int64_t count, int slots, const Task& task) {
  if (count == 1) return task(0, 0);
  struct Job {
    const Task& task;
    std::atomic<bool> failed{false};
    std::exception_ptr failure{};
  } job{task};
  const auto run = [](void* context, size_t index, int slot) {
    Job& job = *static_cast<Job*>(context);
    try {
      job.task(int64_t(index), slot);
    } catch (...) {
      if (!job.failed.exchange(true)) job.failure = std::current_exception();
    }
  };
  pterun_parallel_for_slots(count, slots, run, &job);
  if (job.failure) std::rethrow_exception(job.failure);
}

// Calls task(index) on the pool.
template <typename Task>
void ParallelFor(int64_t count, const Task& task) {
  ParallelForSlots(count, PTERUN_MAX_THREADS, [&task](int64_t index, int) { task(index); });
}

// Calls task(begin, end) on ranges that cover [0, count). `cost` is the work for one index, in
// elements touched; too little work stays on the calling thread.
template <typename Task>
void ParallelRanges(int64_t count, int64_t cost, const Task& task) {
  constexpr int64_t kMinCostPerRange = 8192;
  constexpr int64_t kRangesPerThread = 8;
  if (count == 0) return;
  const int64_t grain = CeilDiv(kMinCostPerRange, std::max<int64_t>(cost, 1));
  if (count < 2 * grain) return task(0, count);
  const int64_t ranges = std::min(count / grain, kRangesPerThread * pterun_get_available_threads());
  ParallelFor(ranges, [&](int64_t i) { task(count * i / ranges, count * (i + 1) / ranges); });
}

}  // namespace pterun
