#include "runtime/threadpool/recorder.h"

#include <algorithm>
#include <ctime>
#include <utility>

#include "runtime/threadpool/clock.h"
#include "runtime/threadpool/workers.h"

namespace pterun {
namespace {

int64_t ThreadTimeNs() {
#ifdef _WIN32
  return NowNs();  // Its CPU clock ticks only every 16 ms.
#else
  timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
#endif
}

}  // namespace

Recorder::Recorder(pterun_job_record* records, size_t capacity)
    : records_(records), capacity_(capacity), start_ns_(ThreadTimeNs()) {}

void Recorder::Run(const Tasks& tasks, size_t count, int width, const Allowance& allowance) {
  const TaskContext outer_context = task_context;
  Nested* const outer = nested_;
  int64_t busy_ns[PTERUN_MAX_THREADS];
  std::fill_n(busy_ns, width, 0);
  pterun_job_record record{};
  int64_t now = ThreadTimeNs();
  record.start_ns = now - start_ns_;
  for (size_t index = 0; index < count; ++index) {
    const int slot = static_cast<int>(std::min_element(busy_ns, busy_ns + width) - busy_ns);
    task_context.allowance.threads = ThreadsOf(slot, width, allowance.threads);
    Nested nested;
    nested_ = &nested;
    tasks.Run(index, 0);
    const int64_t start = std::exchange(now, ThreadTimeNs());
    busy_ns[slot] += now - start - nested.saved_ns;
    record.tasks += nested.most_tasks;
  }
  record.work_ns = now - start_ns_ - record.start_ns;
  record.span_ns = *std::max_element(busy_ns, busy_ns + width);
  task_context = outer_context;
  nested_ = outer;
  if (outer) {
    outer->most_tasks = std::max(outer->most_tasks, record.tasks);
    outer->saved_ns += record.work_ns - record.span_ns;
    return;
  }
  if (jobs_ < capacity_) records_[jobs_] = record;
  ++jobs_;
}

}  // namespace pterun
