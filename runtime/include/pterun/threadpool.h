/* The process's one thread pool. Defined by libpterun_threadpool.
 *
 * Any number of threads may run jobs at once. They share the workers, and each of them takes the
 * place of one: with as many callers as threads, every job runs on its caller alone. The child of a
 * fork starts new workers. */
#ifndef PTERUN_THREADPOOL_H_
#define PTERUN_THREADPOOL_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "pterun/export.h"

#define PTERUN_MAX_THREADS 256

/* The most threads that the calling thread's jobs use, itself included: its own count if it has set
 * one, or else the process-wide setting. Inside a task it is that of the job's caller. */
PTERUN_API int pterun_get_num_threads(void);

/* Changes the process-wide setting. At first it is PTERUN_NUM_THREADS, or as many physical cores as
 * the process's affinity and cgroup quota allow. Returns false, and changes nothing, unless `count`
 * is from 1 to PTERUN_MAX_THREADS. */
PTERUN_API bool pterun_set_num_threads(int count);

/* Sets the calling thread's own count, and returns the previous one. With 0 the thread follows the
 * process-wide setting, which `count` may exceed. It is clamped to [0, PTERUN_MAX_THREADS]. */
PTERUN_API int pterun_use_threads(int count);

/* Between these two the pool leaves a core to the calling thread, also while that thread computes
 * outside of a job. Pairs may nest, and must begin and end on one thread. */
PTERUN_API void pterun_begin_work(void);
PTERUN_API void pterun_end_work(void);

/* How many threads a job could expect now: pterun_get_num_threads(), less what other callers take,
 * or inside a task, what the job's other tasks take. It changes at any moment, so use it to choose
 * the number of tasks, and for nothing that affects a result. */
PTERUN_API int pterun_get_available_threads(void);

/* Calls `task` once for each index below `count` and returns when all have finished. Each thread
 * starts on its own run of neighbouring indices, then helps the others. Tasks may run one after
 * another, so none may wait for another. A task may run jobs of its own. */
PTERUN_API void pterun_parallel_for(size_t count, void (*task)(void* context, size_t index),
                                    void* context);

/* The same on at most `slots` threads, each with a `slot` of its own, counted from 0. Use it to
 * give each thread scratch memory. */
PTERUN_API void pterun_parallel_for_slots(size_t count, int slots,
                                          void (*task)(void* context, size_t index, int slot),
                                          void* context);

/* One job, with the jobs that its tasks ran. */
typedef struct pterun_job_record {
  int64_t tasks;    /* A task that ran jobs counts as the tasks of the largest. */
  int64_t start_ns; /* Since the recording began. */
  int64_t work_ns;  /* On one thread. */
  int64_t span_ns;  /* If each task went to the first free thread, at no cost. */
} pterun_job_record;

/* Measures how far the calling thread's jobs could scale, on a machine of any size. Until the next
 * call they are cut into tasks for pterun_get_num_threads() threads, but run on this thread alone,
 * and the first `capacity` are written to `records`. NULL only ends a recording. Returns the number
 * of jobs in the recording that ended, which may be more than its capacity. */
PTERUN_API size_t pterun_record_jobs(pterun_job_record* records, size_t capacity);

#endif /* PTERUN_THREADPOOL_H_ */
