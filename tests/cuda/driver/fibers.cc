#include "tests/cuda/driver/fibers.h"

#include <sys/mman.h>

#include "tests/cuda/driver/memory.h"

// Saves and restores the registers that a callee must keep.
asm(R"(
  .pushsection .text
  .globl test_driver_switch
  .hidden test_driver_switch
  .type test_driver_switch, @function
test_driver_switch:
  push %rbp
  push %rbx
  push %r12
  push %r13
  push %r14
  push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15
  pop %r14
  pop %r13
  pop %r12
  pop %rbx
  pop %rbp
  ret
  .popsection
)");

namespace test_driver {

void Fiber::Restart(int stack, void (*entry)()) {
  if (!stacks_) stacks_ = Reserve(kMaxCount * kStackBytes, PROT_READ | PROT_WRITE);
  char* const bottom = reinterpret_cast<char*>(stacks_) + stack * kStackBytes;
  char* const end = bottom + kStackBytes;
  if (top_) Unpoison(top_, end - static_cast<char*>(top_));
  bottom_ = bottom;
  bytes_ = kStackBytes;

  // Staggered, or all the stacks' tops would compete for the same lines of the cache.
  void** top = reinterpret_cast<void**>(end - stack % 128 * 320);
  *--top = nullptr;  // Where `entry` would return to.
  *--top = reinterpret_cast<void*>(entry);
  for (int saved = 0; saved < 6; ++saved) *--top = nullptr;
  top_ = top;
}

}  // namespace test_driver
