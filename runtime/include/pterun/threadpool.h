/* The process's one thread pool. Defined by libpterun_threadpool. */
#ifndef PTERUN_THREADPOOL_H_
#define PTERUN_THREADPOOL_H_

#include <stdbool.h>
#include <stddef.h>

#include "pterun/export.h"

#define PTERUN_MAX_THREADS 256

/* Counts the calling thread. At first it is PTERUN_NUM_THREADS, or as many CPUs as the process's
 * affinity and cgroup quota allow. */
PTERUN_API int pterun_get_num_threads(void);

/* Returns false, and changes nothing, unless `count` is from 1 to PTERUN_MAX_THREADS. */
PTERUN_API bool pterun_set_num_threads(int count);

/* Calls `task` once for each index below `count` and returns when all have finished. Each thread
 * starts on its own run of neighbouring indices, then helps the others. While the pool is busy, a
 * further call (nested, or from another thread) runs on its calling thread alone. */
PTERUN_API void pterun_parallel_for(size_t count, void (*task)(void* context, size_t index),
                                    void* context);

#endif /* PTERUN_THREADPOOL_H_ */
