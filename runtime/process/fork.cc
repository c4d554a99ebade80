#include "runtime/process/fork.h"

#include <chrono>
#include <thread>

#ifndef _WIN32
#include <pthread.h>
#endif

namespace pterun {
namespace {

// All BriefMutexes share a fixed set of locks, which is what lets fork() take them all.
struct alignas(64) Stripe {
  std::atomic<bool> is_held = false;

  void Lock() {
    for (int64_t attempt = 0; is_held.exchange(true, std::memory_order_acquire); ++attempt) {
      BackOff(attempt);
    }
  }
  void Unlock() { is_held.store(false, std::memory_order_release); }
};

constexpr int kStripeBits = 6;
constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
constinit Stripe stripes[1 << kStripeBits];

Stripe& StripeOf(const BriefMutex* mutex) {
  return stripes[uintptr_t(mutex) * kGoldenRatio >> (64 - kStripeBits)];
}

// These change only in a child that has no other thread yet.
constinit uint32_t depth = 1;
constinit uint64_t lineage = 0;

#ifndef _WIN32
constinit uint64_t forks = 0;

void BeforeFork() {
  for (Stripe& stripe : stripes) stripe.Lock();
  ++forks;
}

void AfterFork() {
  for (Stripe& stripe : stripes) stripe.Unlock();
}

void AfterForkInChild() {
  ++depth;
  lineage = (lineage + forks) * kGoldenRatio;
  lineage ^= lineage >> 29;
  AfterFork();
}

[[maybe_unused]] const int kHandlers = pthread_atfork(BeforeFork, AfterFork, AfterForkInChild);
#endif

}  // namespace

uint32_t ForkDepth() { return depth; }

uint64_t ForkLineage() { return lineage; }

void BriefMutex::lock() { StripeOf(this).Lock(); }

void BriefMutex::unlock() { StripeOf(this).Unlock(); }

void SlowMutex::lock() {
  for (int64_t attempt = 0; holder_depth_.exchange(depth, std::memory_order_acquire) == depth;
       ++attempt) {
    BackOff(attempt);
  }
}

void BackOff(int64_t attempt) {
  constexpr int64_t kYields = 100;
  if (attempt < kYields) return std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::microseconds(200));
}

}  // namespace pterun
