#pragma once

#include "pterun/threadpool.h"
#include "runtime/threadpool/job.h"

namespace pterun {

// Runs jobs on the calling thread, and times them. See pterun_record_jobs().
class Recorder {
 public:
  Recorder() = default;
  Recorder(pterun_job_record* records, size_t capacity);

  bool is_on() const { return records_ != nullptr; }
  size_t jobs() const { return jobs_; }

  // As if on `width` of the allowance's threads.
  void Run(const Tasks& tasks, size_t count, int width, const Allowance& allowance);

 private:
  // Of the jobs that the running task has run.
  struct Nested {
    int64_t most_tasks = 1;
    int64_t saved_ns = 0;  // Work less span.
  };

  pterun_job_record* records_ = nullptr;
  size_t capacity_ = 0;
  size_t jobs_ = 0;
  int64_t start_ns_ = 0;
  Nested* nested_ = nullptr;
};

}  // namespace pterun
