// Stacks for threads that wait, and the switch between them. For x86-64.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

extern "C" void test_driver_switch(void** from, void* to);

namespace test_driver {

class Fiber {
 public:
  static constexpr int kMaxCount = 1024;

  static bool IsOnAStack(uintptr_t address) { return address - stacks_ < kMaxCount * kStackBytes; }

  // Drops whatever the numbered stack holds. The next switch to this fiber calls `entry`.
  void Restart(int stack, void (*entry)());
  // The first thing that `entry` calls. `from` is the fiber that switched to it.
  static void Begin([[maybe_unused]] Fiber& from) {
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(nullptr, &from.bottom_, &from.bytes_);
#endif
  }

  // One that was never restarted stands for the calling thread's own stack.
  void SwitchTo(Fiber& next) {
#ifdef __SANITIZE_ADDRESS__
    void* fake_stack;
    __sanitizer_start_switch_fiber(&fake_stack, next.bottom_, next.bytes_);
#endif
    test_driver_switch(&top_, next.top_);
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
#endif
  }

 private:
  static constexpr size_t kStackBytes = 256 << 10;

  static inline uintptr_t stacks_;

  void* top_ = nullptr;
  const void* bottom_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace test_driver
