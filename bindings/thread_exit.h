#pragma once

// Calls the function. If that ends the thread, the thread sleeps for ever instead.
//
// Before 3.14, CPython ends a daemon thread that asks for the GIL while the process exits. On Linux
// that unwinds the stack, which aborts the process when it meets C++ frames.
#ifdef __cplusplus
extern "C"
#endif
    void call_without_thread_exit(void (*function)(void*), void* argument);
