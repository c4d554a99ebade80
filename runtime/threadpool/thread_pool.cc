// The pool's C interface. Nothing here takes a lock or has a guarded initializer, so a fork may
// come at any moment.
#include <algorithm>
#include <atomic>
#include <utility>

#include "pterun/threadpool.h"
#include "runtime/threadpool/callers.h"
#include "runtime/threadpool/default_size.h"
#include "runtime/threadpool/recorder.h"
#include "runtime/threadpool/workers.h"

#ifndef _WIN32
#include <pthread.h>
#endif

namespace pterun {
namespace {

// Both are 0 until first needed, since a program may set its affinity after it loads the library.
constinit std::atomic<int> process_threads{0};
constinit std::atomic<int> usable_cores{0};

int GetOrInitialize(std::atomic<int>& value, int (*compute)()) {
  int seen = value.load(std::memory_order_relaxed);
  if (seen != 0) return seen;
  const int computed = compute();
  return value.compare_exchange_strong(seen, computed) ? computed : seen;
}

int ProcessThreads() { return GetOrInitialize(process_threads, DefaultThreadCount); }

int Threads() { return task_context.own_threads > 0 ? task_context.own_threads : ProcessThreads(); }

// Callers that follow the process-wide setting share that many threads. Those with counts of their
// own share the whole machine.
int Capacity() {
  if (task_context.own_threads == 0) return ProcessThreads();
  return std::max(
      {task_context.own_threads, ProcessThreads(), GetOrInitialize(usable_cores, UsableCores)});
}

struct Caller {
  int depth = 0;            // Of pterun_begin_work().
  int counted_threads = 0;  // As given to callers::Add(), or 0.
  int first_worker = 0;     // Of its last job.
  Recorder recorder;
};
constinit thread_local Caller caller;

void BeginWork() {
  // A task's thread is already accounted for.
  if (caller.depth++ > 0 || task_context.is_in_task()) return;
  caller.counted_threads = Threads();
  callers::Add(caller.counted_threads);
}

void EndWork() {
  if (caller.depth == 0 || --caller.depth > 0 || caller.counted_threads == 0) return;
  callers::Remove(std::exchange(caller.counted_threads, 0));
}

Allowance CurrentAllowance() {
  const int threads = Threads();
  if (task_context.is_in_task()) {
    Allowance allowance = task_context.allowance;
    allowance.threads = std::min(allowance.threads, threads);
    return allowance;
  }
  if (threads == 1 || caller.recorder.is_on()) return {threads, 0, 0, threads};
  Allowance allowance = callers::Allow(threads, Capacity(), caller.counted_threads > 0);
  // Callers that overlap each return to their own workers, and so settle on different ones.
  if (allowance.workers < allowance.capacity - 1) allowance.first_worker = caller.first_worker;
  return allowance;
}

void RunAlone(const Tasks& tasks, size_t count, const Allowance& allowance) {
  const Allowance outer = std::exchange(task_context.allowance, allowance);
  for (size_t index = 0; index < count; ++index) tasks.Run(index, 0);
  task_context.allowance = outer;
}

void RunJob(const Tasks& tasks, size_t count, int slots) {
  if (count == 0) return;
  BeginWork();
  const Allowance allowance = CurrentAllowance();
  const int width =
      static_cast<int>(std::min<size_t>(count, std::clamp(slots, 1, allowance.threads)));
  if (caller.recorder.is_on()) {
    caller.recorder.Run(tasks, count, width, allowance);
  } else if (width == 1) {
    RunAlone(tasks, count, allowance);
  } else {
    caller.first_worker = workers::Run(tasks, count, width, allowance);
  }
  EndWork();
}

#ifndef _WIN32
void ResetInChild() {
  workers::Forget();
  callers::Clear();
  if (caller.counted_threads > 0) callers::Add(caller.counted_threads);
}

[[gnu::constructor]] void WatchForForks() { pthread_atfork(nullptr, nullptr, ResetInChild); }
#endif

}  // namespace
}  // namespace pterun

int pterun_get_num_threads(void) { return pterun::Threads(); }

bool pterun_set_num_threads(int count) {
  if (count < 1 || count > PTERUN_MAX_THREADS) return false;
  pterun::process_threads.store(count);
  return true;
}

int pterun_use_threads(int count) {
  return std::exchange(pterun::task_context.own_threads, std::clamp(count, 0, PTERUN_MAX_THREADS));
}

void pterun_begin_work(void) { pterun::BeginWork(); }

void pterun_end_work(void) { pterun::EndWork(); }

int pterun_get_available_threads(void) { return pterun::CurrentAllowance().threads; }

void pterun_parallel_for(size_t count, void (*task)(void*, size_t), void* context) {
  pterun::RunJob({task, nullptr, context}, count, PTERUN_MAX_THREADS);
}

void pterun_parallel_for_slots(size_t count, int slots, void (*task)(void*, size_t, int),
                               void* context) {
  pterun::RunJob({nullptr, task, context}, count, slots);
}

size_t pterun_record_jobs(pterun_job_record* records, size_t capacity) {
  return std::exchange(pterun::caller.recorder, pterun::Recorder(records, capacity)).jobs();
}
