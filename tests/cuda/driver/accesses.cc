// Kernels are compiled with UBSan's checks of alignment and of arrays' bounds, and with either
// ASan or ThreadSanitizer's call before each access. The calls of UBSan and ThreadSanitizer come
// here, and not to their own libraries.

#include "tests/cuda/driver/accesses.h"

#include <signal.h>

#include <cstdlib>

#include "tests/cuda/driver/blocks.h"
#include "tests/cuda/driver/controls.h"
#include "tests/cuda/driver/fibers.h"
#include "tests/cuda/driver/memory.h"

// This library's bounds. It holds the kernels' arguments, constants and shared memory.
extern "C" char __ehdr_start[], test_driver_end[];

namespace test_driver {
namespace {

constexpr int kSignals[] = {SIGSEGV, SIGFPE};
struct sigaction previous_actions[std::size(kSignals)];

int accessing_device;
bool allows_host_memory;

void RestoreActions() {
  for (size_t i = 0; i < std::size(kSignals); ++i) {
    sigaction(kSignals[i], &previous_actions[i], nullptr);
  }
}

void OnSignal(int signal, siginfo_t* details, void*) {
  // Another thread's crash happens again, and goes to the process's own handler.
  if (!IsInKernel()) return RestoreActions();
  if (signal == SIGFPE) Abandon(Outcome::kFailed, "an integer division by zero, or that overflows");
  Abandon(Outcome::kIllegalAddress, "it touches %p, which is not mapped", details->si_addr);
}

}  // namespace

void AllowAccesses(int device, bool to_host_memory) {
  accessing_device = device;
  allows_host_memory = to_host_memory;
}

SignalsAsFaults::SignalsAsFaults() {
  struct sigaction action = {};
  action.sa_sigaction = OnSignal;
  action.sa_flags = SA_SIGINFO | SA_NODEFER;  // The handler does not return.
  for (size_t i = 0; i < std::size(kSignals); ++i) {
    sigaction(kSignals[i], &action, &previous_actions[i]);
  }
}

SignalsAsFaults::~SignalsAsFaults() { RestoreActions(); }

#ifndef __SANITIZE_ADDRESS__

namespace {

[[gnu::noinline]] void CheckUnusual(uintptr_t address, size_t bytes, const char* verb) {
  if (!IsInKernel()) return;
  if (IsInArena(address)) {
    Abandon(Outcome::kIllegalAddress, "it %s %zu bytes %s", verb, bytes,
            DescribeAddress(address).c_str());
  }
  if (!allows_host_memory) {
    Abandon(Outcome::kIllegalAddress, "it %s %#lx, which is the host's", verb, address);
  }
}

inline void Check(const void* at, size_t bytes, const char* verb) {
  const uintptr_t address = uintptr_t(at), library = uintptr_t(__ehdr_start);
  if (address - library < uintptr_t(test_driver_end) - library || Fiber::IsOnAStack(address))
    return;
  if (IsAllocated(address, accessing_device) &&
      IsAllocated(address + bytes - 1, accessing_device)) {
    return;
  }
  CheckUnusual(address, bytes, verb);
}

}  // namespace

#define TEST_DRIVER_HOOKS(verb, bytes)                                            \
  extern "C" void __tsan_##verb##bytes(void* at) { Check(at, bytes, #verb "s"); } \
  extern "C" void __tsan_volatile_##verb##bytes(void* at) {                       \
    MayPreempt();                                                                 \
    Check(at, bytes, #verb "s");                                                  \
  }
#define TEST_DRIVER_HOOKS_OF_ALL_SIZES(verb) \
  TEST_DRIVER_HOOKS(verb, 1)                 \
  TEST_DRIVER_HOOKS(verb, 2)                 \
  TEST_DRIVER_HOOKS(verb, 4)                 \
  TEST_DRIVER_HOOKS(verb, 8)                 \
  TEST_DRIVER_HOOKS(verb, 16)                \
  extern "C" void __tsan_##verb##_range(void* at, size_t bytes) { Check(at, bytes, #verb "s"); }
TEST_DRIVER_HOOKS_OF_ALL_SIZES(read)
TEST_DRIVER_HOOKS_OF_ALL_SIZES(write)
extern "C" void __tsan_init() {}

#endif

namespace {

// The start of what UBSan passes to each of its handlers.
struct SourceLocation {
  const char* file;
  uint32_t line;
};

[[noreturn]] void AbandonAt(const void* details, Outcome outcome, const char* problem,
                            void* value) {
  const auto [file, line] = *static_cast<const SourceLocation*>(details);
  if (IsInKernel()) Abandon(outcome, "%s:%u: %s %#lx", file, line, problem, uintptr_t(value));
  Report("%s:%u: %s %#lx", file, line, problem, uintptr_t(value));
  std::abort();
}

}  // namespace

// Under other names, since the compiler has its own declarations, which are not hidden.
void OnBadPointer(void*, void*) asm("__ubsan_handle_type_mismatch_v1_abort");
void OnBadPointer(void* details, void* address) {
  if (!address) AbandonAt(details, Outcome::kIllegalAddress, "it uses the address", address);
  AbandonAt(details, Outcome::kMisalignedAddress, "misaligned address", address);
}

void OnBadIndex(void*, void*) asm("__ubsan_handle_out_of_bounds_abort");
void OnBadIndex(void* details, void* index) {
  AbandonAt(details, Outcome::kIllegalAddress, "the array has no index", index);
}

}  // namespace test_driver
