// C, because there the handler runs before any frame of the caller is unwound.

#include "bindings/thread_exit.h"

#ifdef _WIN32
void call_without_thread_exit(void (*function)(void*), void* argument) { function(argument); }
#else
#include <pthread.h>
#include <unistd.h>

static void sleep_for_ever(void* unused) {
  (void)unused;
  for (;;) pause();
}

void call_without_thread_exit(void (*function)(void*), void* argument) {
  pthread_cleanup_push(sleep_for_ever, NULL);
  function(argument);
  pthread_cleanup_pop(0);
}
#endif
