// What the functions of the driver API share.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)
#include "cuda.h"
#pragma GCC visibility pop

#include "tests/cuda/driver/controls.h"
#include "tests/cuda/driver/memory.h"

namespace test_driver {

using Context = CUctx_st;
using Stream = CUstream_st;

// A stream, and how much of its work.
struct Position {
  std::shared_ptr<Stream> stream;
  int64_t count = 0;
};

struct Task {
  std::function<void()> run = [] {};
  // All that may be an address which it touches.
  std::vector<uintptr_t> addresses = {};
  std::vector<Position> after = {};
};

struct Capture {
  CUstreamCaptureMode mode;
  std::thread::id thread;
  bool is_invalid = false;
  std::vector<Task> tasks = {};
};

}  // namespace test_driver

struct CUstream_st : std::enable_shared_from_this<CUstream_st> {
  CUcontext context;
  bool is_blocking;  // Whether it is ordered with the legacy stream.
  bool is_destroyed = false;
  int64_t done = 0;
  std::deque<test_driver::Task> pending;
  std::optional<test_driver::Capture> capture;

  test_driver::Position End() { return {shared_from_this(), done + int64_t(pending.size())}; }
};

struct CUctx_st {
  int device;
  int references = 0;
  int64_t live_bytes = 0;
  // A kernel's failure, which every later call gives.
  CUresult error = CUDA_SUCCESS;
  // The legacy stream, the per-thread stream (which all threads share here), and the rest.
  std::vector<std::shared_ptr<CUstream_st>> streams = {};
};

namespace test_driver {

extern std::vector<Context>& contexts;

// One thread is in the driver at a time.
class Lock {
 public:
  Lock();
  ~Lock();
};

enum class Needs { kNothing, kInit, kContext };

// Runs a function's body, unless the call cannot be made or should fail. The body may throw a
// CUresult.
CUresult Call(const char* function, Needs needs, const std::function<void()>& body);
// Reports a call that no right program makes, and throws the error.
[[noreturn]] void Refuse(CUresult error, const char* problem);
inline void Require(bool condition, const char* problem,
                    CUresult error = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) Refuse(error, problem);
}

void Initialize();
std::vector<Context*>& ContextStack();
Context& Current();

Stream& NewStream(Context& context, bool is_blocking);
Stream& FindStream(CUstream handle);
// Work is done as late as possible: when something waits for it.
void Enqueue(CUstream handle, Task task);
void Finish(const Position& position);
// Finishes, and throws the context's error.
void Synchronize(CUstream handle);

// Throws if a capture forbids this thread the calls that CUDA calls potentially unsafe.
void RequireSafeFromCaptures();
// Throws if the stream is being captured, and invalidates that capture.
void RequireNotCapturing(Stream& stream);

}  // namespace test_driver
