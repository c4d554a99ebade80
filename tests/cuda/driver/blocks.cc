// A thread runs until it waits. Only then does it keep its fiber: the others follow each other on
// one. The threads that became ready last go first, so a warp runs as far ahead as barriers allow.

#include "tests/cuda/driver/blocks.h"

#include <algorithm>
#include <bit>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <utility>

#include "tests/cuda/driver/accesses.h"
#include "tests/cuda/driver/controls.h"
#include "tests/cuda/driver/fibers.h"

// From layout.lds.
extern "C" char test_driver_shared_begin[], test_driver_shared_end[];

namespace test_driver {
namespace {

constexpr int kWarp = 32;
constexpr int kMaxThreads = Fiber::kMaxCount;

struct Thread {
  Fiber* fiber;  // Null until it first waits.
  // Of the meeting that it is in.
  uint64_t value;
  uint64_t result;
  uint32_t mask;
  uint8_t source;
  Meeting kind;
};

struct Warp {
  uint32_t alive;
  uint32_t waiting;
};

struct Launch {
  const Kernel* kernel;
  uint64_t random;
  uint64_t blocks_left;
  uint64_t block;
  uint64_t block_step;
  Outcome outcome;
} launch;

struct Block {
  unsigned alive;
  bool has_waited;
  unsigned at_barrier;
  const char* barrier_file;
  int barrier_line;
  int ready_count;
} block;

alignas(16) char launch_arguments[4096];
Thread threads[kMaxThreads];
Warp warps[kMaxThreads / kWarp];
uint16_t ready[kMaxThreads];

Fiber host, fibers[Fiber::kMaxCount];
Fiber* running;
Fiber* idle[Fiber::kMaxCount];
int idle_count, started_count;
thread_local bool is_in_kernel;

uint32_t Random(uint32_t bound) {
  launch.random = launch.random * 6364136223846793005 + 1442695040888963407;
  return (launch.random >> 32) * bound >> 32;
}

// In a random order: an odd step visits every lane.
void MakeReady(int warp, uint32_t lanes) {
  const uint32_t choice = Random(1 << 15), step = choice >> 5 | 1, flip = choice >> 10;
  for (uint32_t i = 0; i < kWarp; ++i) {
    const uint32_t lane = ((choice + i * step) ^ flip) % kWarp;
    if (lanes >> lane & 1) ready[block.ready_count++] = warp * kWarp + lane;
  }
}

void MakeAllReady() {
  const int count = (blockDim.x + kWarp - 1) / kWarp;
  int order[kMaxThreads / kWarp];
  for (int i = 0; i < count; ++i) {
    order[i] = i;
    std::swap(order[i], order[Random(i + 1)]);
  }
  for (int i = 0; i < count; ++i) MakeReady(order[i], warps[order[i]].alive);
}

// Not with memset, which ASan would stop at the gaps between the arrays.
void SpoilSharedMemory() {
  char* at = test_driver_shared_begin;
  size_t bytes = uintptr_t(test_driver_shared_end) - uintptr_t(at);
  asm volatile("rep stosb" : "+D"(at), "+c"(bytes) : "a"(kJunk) : "memory");
}

uint64_t BlockCount() { return uint64_t{gridDim.x} * gridDim.y * gridDim.z; }

void StartBlock() {
  --launch.blocks_left;
  launch.block = (launch.block + launch.block_step) % BlockCount();
  const uint64_t row = launch.block / gridDim.x;
  blockIdx = {unsigned(launch.block % gridDim.x), unsigned(row % gridDim.y),
              unsigned(row / gridDim.y)};
  // Threads that never waited had no way to share anything.
  if (block.has_waited) SpoilSharedMemory();
  block = {};
  block.alive = blockDim.x;
  for (unsigned first = 0; first < blockDim.x; first += kWarp) {
    warps[first / kWarp] = {~0u >> (kWarp - std::min<unsigned>(kWarp, blockDim.x - first)), 0};
  }
  MakeAllReady();
}

[[noreturn]] void ExplainDeadlock() {
  for (unsigned first = 0; first < blockDim.x; first += kWarp) {
    const Warp& warp = warps[first / kWarp];
    if (!warp.waiting) continue;
    threadIdx.x = first + std::countr_zero(warp.waiting);
    Abandon(Outcome::kFailed, "it waits for the lanes %#x, which never come",
            threads[threadIdx.x].mask & warp.alive & ~warp.waiting);
  }
  Abandon(Outcome::kFailed, "only %u of %u threads reach the barrier at %s:%d", block.at_barrier,
          blockDim.x, block.barrier_file, block.barrier_line);
}

void SwitchTo(Fiber* next) { std::exchange(running, next)->SwitchTo(*next); }

// Gives the lanes their results, if all of them are there.
void EndMeeting(int index, uint32_t mask, Meeting kind) {
  Warp& warp = warps[index];
  const uint32_t present = mask & warp.alive;
  if (present & ~warp.waiting) return;
  Thread* const lanes = threads + index * kWarp;
  uint32_t ballot = 0;
  for (uint32_t rest = present; rest; rest &= rest - 1) {
    const int lane = std::countr_zero(rest);
    Thread& thread = lanes[lane];
    if (thread.mask != mask || thread.kind != kind) {
      Abandon(Outcome::kFailed, "lane %d meets the lanes %#x with another mask or function", lane,
              mask);
    }
    if (kind < Meeting::kShuffle) {
      ballot |= uint32_t(thread.value) << lane;
    } else if (present >> thread.source & 1) {
      thread.result = lanes[thread.source].value;
    } else if (mask >> thread.source & 1) {
      Abandon(Outcome::kFailed, "lane %d shuffles from lane %d, which is absent", lane,
              thread.source);
    } else {
      thread.result = ~uint64_t{0};  // Undefined, which is no error if it is not used.
    }
  }
  if (kind == Meeting::kBallot) {
    for (uint32_t rest = present; rest; rest &= rest - 1) {
      lanes[std::countr_zero(rest)].result = ballot;
    }
  }
  warp.waiting &= ~present;
  MakeReady(index, present);
}

void EndThread(int index) {
  threads[index].fiber = nullptr;
  --block.alive;
  Warp& warp = warps[index / kWarp];
  warp.alive &= ~(1u << index % kWarp);
  for (uint32_t rest = warp.waiting; rest; rest &= (rest - 1) & warp.waiting) {
    const Thread& thread = threads[index / kWarp * kWarp + std::countr_zero(rest)];
    EndMeeting(index / kWarp, thread.mask, thread.kind);
  }
}

void RunThreads() {
  Fiber unused;
  Fiber::Begin(started_count == 1 ? host : unused);
  for (;;) {
    if (!block.ready_count) {
      if (block.alive) ExplainDeadlock();
      if (!launch.blocks_left) SwitchTo(&host);
      StartBlock();
    }
    const int index = ready[block.ready_count - 1];
    if (threads[index].fiber) {
      idle[idle_count++] = running;
      SwitchTo(threads[index].fiber);
      continue;
    }
    --block.ready_count;
    threadIdx.x = index;
    launch.kernel->run(launch_arguments);
    EndThread(index);
  }
}

Fiber* IdleFiber() {
  if (idle_count) return idle[--idle_count];
  fibers[started_count].Restart(started_count, RunThreads);
  return &fibers[started_count++];
}

// Returns when the calling thread is the next that is ready.
void Wait() {
  const int index = threadIdx.x;
  threads[index].fiber = running;
  if (!block.ready_count) ExplainDeadlock();
  Fiber* const next = threads[ready[block.ready_count - 1]].fiber;
  if (next != running) SwitchTo(next ? next : IdleFiber());
  --block.ready_count;
  threadIdx.x = index;
}

}  // namespace

Outcome RunKernel(const Kernel& kernel, Index grid, unsigned thread_count, const void* arguments,
                  uint64_t seed) {
  gridDim = grid;
  blockDim = {thread_count, 1, 1};
  std::memcpy(launch_arguments, arguments, kernel.argument_bytes);
  launch = {&kernel, seed * 0x9e3779b97f4a7c15, BlockCount(), 0, 0, Outcome::kFinished};
  launch.block = Random(~0u);
  do {
    launch.block_step = Random(~0u);
  } while (std::gcd(launch.block_step, BlockCount()) != 1);
  block = {};
  block.has_waited = true;
  for (unsigned i = 0; i < thread_count; ++i) threads[i].fiber = nullptr;
  idle_count = started_count = 0;

  const SignalsAsFaults signals;
  running = &host;
  is_in_kernel = true;
  SwitchTo(IdleFiber());
  is_in_kernel = false;
  return launch.outcome;
}

bool IsInKernel() { return is_in_kernel; }

void Abandon(Outcome outcome, const char* format, ...) {
  char problem[400];
  va_list values;
  va_start(values, format);
  std::vsnprintf(problem, sizeof(problem), format, values);
  va_end(values);
  Report("%s, block (%u, %u, %u), thread %u: %s", launch.kernel->name, blockIdx.x, blockIdx.y,
         blockIdx.z, threadIdx.x, problem);
  launch.outcome = outcome;
  SwitchTo(&host);
  __builtin_unreachable();
}

void Barrier(const char* file, int line) {
  if (block.at_barrier && line != block.barrier_line) {
    Abandon(Outcome::kFailed, "it waits at %s:%d, but others at %s:%d", file, line,
            block.barrier_file, block.barrier_line);
  }
  block.has_waited = true;
  block.barrier_file = file;
  block.barrier_line = line;
  if (++block.at_barrier == blockDim.x) {
    block.at_barrier = 0;
    MakeAllReady();
  }
  Wait();
}

uint64_t Meet(Meeting kind, unsigned mask, uint64_t value, int source) {
  const int index = threadIdx.x;
  const uint32_t lane = 1u << index % kWarp;
  if (!(mask & lane)) Abandon(Outcome::kFailed, "its own lane is not in the mask %#x", mask);
  Thread& thread = threads[index];
  thread = {running, value, 0, mask, uint8_t(source), kind};
  block.has_waited = true;
  warps[index / kWarp].waiting |= lane;
  EndMeeting(index / kWarp, mask, kind);
  Wait();
  return thread.result;
}

void MayPreempt() {
  if (Random(4)) return;
  const int last = block.ready_count++;
  ready[last] = threadIdx.x;
  std::swap(ready[last], ready[last - Random(std::min(last + 1, 2 * kWarp))]);
  Wait();
}

}  // namespace test_driver
