// Lets Python's signal handlers, and so Ctrl-C, run during a call.
#pragma once

#include <pybind11/pybind11.h>

#include <algorithm>
#include <chrono>

#include "bindings/errors.h"

#ifndef _WIN32
#include <time.h>
#endif

namespace pterun::python {

// The state of one call without the GIL. Make it with the GIL.
class InterruptPoller {
 public:
  // Python runs handlers on this thread alone.
  static inline unsigned long main_thread = 0;

  // For pterun_execute_options. Null on any other thread.
  auto should_stop() const { return is_main_ ? &Poll : nullptr; }

  // Raises what a handler has raised, or else the call's error if it has one. Needs the GIL.
  void Finish(pterun_error* error) const {
    if (!is_interrupted_) return RaiseIfError(error);
    pterun_error_free(error);
    throw pybind11::error_already_set();
  }

 private:
  using Duration = std::chrono::nanoseconds;

  // This is read before every operator, so it must be cheap, and need not be exact.
  static Duration Now() {
#ifdef _WIN32
    return std::chrono::steady_clock::now().time_since_epoch();
#else
    timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return std::chrono::seconds(now.tv_sec) + Duration(now.tv_nsec);
#endif
  }

  static bool Poll(void* context) {
    InterruptPoller& self = *static_cast<InterruptPoller*>(context);
    if (Now() - self.polled_at_ < interval_) return false;
    const auto start = std::chrono::steady_clock::now();
    RestoreThread(self.thread_);
    // A busy Python thread keeps the GIL for milliseconds. Waiting for it may cost a call 2%.
    interval_ =
        std::clamp<Duration>(50 * (std::chrono::steady_clock::now() - start), kShortest, kLongest);
    self.is_interrupted_ = PyErr_CheckSignals() != 0;
    PyEval_SaveThread();
    self.polled_at_ = Now();
    return self.is_interrupted_;
  }

  static constexpr Duration kShortest = std::chrono::milliseconds(10);
  static constexpr Duration kLongest = std::chrono::milliseconds(250);
  static inline Duration interval_ = kShortest;

  PyThreadState* const thread_ = PyThreadState_Get();
  const bool is_main_ = PyThread_get_thread_ident() == main_thread;
  Duration polled_at_ = is_main_ ? Now() : Duration();
  bool is_interrupted_ = false;
};

}  // namespace pterun::python
