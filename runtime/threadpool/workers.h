// The pool's threads. They start on first need, spin briefly between jobs and then sleep. They are
// never joined: their state has no destructor, and exit does not wait for them.
#pragma once

#include "runtime/threadpool/job.h"

namespace pterun {

// What a task inherits from its job.
struct TaskContext {
  int own_threads = 0;    // As pterun_use_threads() set it.
  Allowance allowance{};  // Has no threads outside a task.

  bool is_in_task() const { return allowance.threads > 0; }
};

extern constinit thread_local TaskContext task_context;

namespace workers {

// Runs the tasks on the calling thread and up to `width` - 1 workers. `width` is at least 2, and at
// most `count` and `allowance.threads`. Returns the first worker that it took, as the place to look
// first next time.
int Run(const Tasks& tasks, size_t count, int width, const Allowance& allowance);

// For the child of a fork, which has none of the threads.
void Forget();

}  // namespace workers
}  // namespace pterun
