// The threads outside the pool that are computing, and how the cores are divided among them.
#pragma once

#include "runtime/threadpool/job.h"

namespace pterun::callers {

// For a caller that wants `threads` threads, itself included.
void Add(int threads);
void Remove(int threads);

int Count();

// Every caller keeps one of `capacity` threads. The rest are divided in proportion to what the
// callers want. `is_counted` says whether this caller has been added.
Allowance Allow(int threads, int capacity, bool is_counted);

// For the child of a fork.
void Clear();

}  // namespace pterun::callers
