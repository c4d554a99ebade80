#include "tests/cuda/driver/api.h"

#include <pthread.h>

#include <mutex>
#include <new>

namespace test_driver {
namespace {

std::recursive_mutex mutex;
const char* running_function;
bool is_initialized, is_forked;
// A pointer, since calls also come after a thread's destructors.
thread_local std::vector<Context*>* context_stack;

const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  is_forked = is_initialized;
  new (&mutex) std::recursive_mutex;
});

}  // namespace

std::vector<Context>& contexts = *new std::vector<Context>{{0}, {1}};

Lock::Lock() { mutex.lock(); }
Lock::~Lock() { mutex.unlock(); }

CUresult Call(const char* function, Needs needs, const std::function<void()>& body) {
  if (is_forked && needs != Needs::kNothing) return CUDA_ERROR_NOT_INITIALIZED;
  const Lock lock;
  if (running_function) {
    Report("%s is called from a host function", function);
    return CUDA_ERROR_NOT_PERMITTED;
  }
  const std::string_view versioned = function, name = versioned.substr(0, versioned.find('_'));
  ++Counter(name);
  if (const int error = PlannedFailure(name)) return CUresult(error);

  CUresult result = CUDA_SUCCESS;
  running_function = function;
  try {
    Require(needs == Needs::kNothing || is_initialized, "cuInit has not been called",
            CUDA_ERROR_NOT_INITIALIZED);
    if (needs == Needs::kContext && Current().error) throw Current().error;
    body();
  } catch (CUresult error) {
    result = error;
  }
  running_function = nullptr;
  return result;
}

void Refuse(CUresult error, const char* problem) {
  Report("%s: %s", running_function, problem);
  throw error;
}

void Initialize() {
  if (is_forked) throw CUDA_ERROR_NOT_INITIALIZED;
  if (std::exchange(is_initialized, true)) return;
  for (Context& context : contexts) {
    NewStream(context, true);
    NewStream(context, true);
  }
}

std::vector<Context*>& ContextStack() {
  if (!context_stack) context_stack = new std::vector<Context*>;
  return *context_stack;
}

Context& Current() {
  Require(!ContextStack().empty(), "no context is current", CUDA_ERROR_INVALID_CONTEXT);
  return *ContextStack().back();
}

}  // namespace test_driver
