// Keeps fork() out of the C++ unwinder, in whatever links this with --wrap=dl_iterate_phdr.
//
// To throw, the unwinder lists the loaded libraries under a lock of glibc's that fork() neither
// takes nor resets. A child that was forked at that moment would hang at its own first error.

#define _GNU_SOURCE

#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

typedef int (*Visit)(struct dl_phdr_info* library, size_t size, void* context);

int __real_dl_iterate_phdr(Visit visit, void* context);

// How many threads are listing, or kForking.
enum { kForking = -1 };
static atomic_int listers;

__attribute__((visibility("hidden"))) int __wrap_dl_iterate_phdr(Visit visit, void* context) {
  for (;;) {
    int seen = listers;
    if (seen != kForking && atomic_compare_exchange_strong(&listers, &seen, seen + 1)) break;
    sched_yield();
  }
  const int result = __real_dl_iterate_phdr(visit, context);
  --listers;
  return result;
}

static void before_fork(void) {
  for (int none = 0; !atomic_compare_exchange_strong(&listers, &none, kForking); none = 0) {
    sched_yield();
  }
}

static void after_fork(void) { listers = 0; }

// Registered first, so fork() takes it last: a thread may throw while it holds another lock.
__attribute__((constructor(101))) static void register_handlers(void) {
  pthread_atfork(before_fork, after_fork, after_fork);
}
