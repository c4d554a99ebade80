#include "runtime/threadpool/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "runtime/threadpool/default_size.h"

#ifndef _WIN32
#include <pthread.h>
#endif

namespace pterun {
namespace {

constexpr uint64_t kOneJob = uint64_t{1} << 32;
constexpr uint64_t kOpen = uint64_t{1} << 31;
constexpr uint64_t kMembers = kOpen - 1;

// Covers the gap between two operators, and between two calls from a Python loop.
constexpr std::chrono::microseconds kSpinTime{500};
constexpr int kSpinsPerCheck = 128;

void Pause() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

}  // namespace

[[gnu::noinline]] ThreadPool& ThreadPool::Get() {
  static ThreadPool* pool = [] {
#ifndef _WIN32
    pthread_atfork(nullptr, nullptr, [] { pool = new ThreadPool(pool->threads()); });
#endif
    return new ThreadPool(DefaultThreadCount());
  }();
  return *pool;
}

void ThreadPool::SetThreads(int count) {
  const std::lock_guard lock(mutex_);
  threads_.store(count);
  resized_.notify_all();
}

void ThreadPool::Run(size_t count, Task task, void* context) {
  const int wanted = static_cast<int>(std::min<size_t>(threads(), count));
  // Nested calls come from every thread at once, so they only read the flag.
  if (wanted <= 1 || busy_.load(std::memory_order_relaxed) ||
      busy_.exchange(true, std::memory_order_acquire)) {
    for (size_t index = 0; index < count; ++index) task(context, index);
    return;
  }
  task_ = task;
  context_ = context;
  shares_in_use_ = StartWorkers(wanted);
  for (int share = 0; share < shares_in_use_; ++share) {
    shares_[share].next.store(count * share / shares_in_use_, std::memory_order_relaxed);
    shares_[share].end = count * (share + 1) / shares_in_use_;
  }
  state_.fetch_add(kOneJob + kOpen);
  if (sleepers_.load() > 0) {
    const std::lock_guard lock(mutex_);
    job_posted_.notify_all();
  }
  Drain(0);
  state_.fetch_and(~kOpen);
  for (int spins = 1; state_.load(std::memory_order_acquire) & kMembers; ++spins) {
    spins % kSpinsPerCheck == 0 ? std::this_thread::yield() : Pause();
  }
  busy_.store(false, std::memory_order_release);
}

// Returns how many threads there are to use, which is fewer if the system refuses one.
int ThreadPool::StartWorkers(int threads) {
  try {
    for (; started_ < threads; ++started_) std::thread(&ThreadPool::Serve, this, started_).detach();
  } catch (const std::exception&) {
    return started_;
  }
  return threads;
}

void ThreadPool::Serve(int worker) {
  for (uint64_t job = 0;;) {
    uint64_t state = AwaitJobAfter(job, worker);
    while ((state & kOpen) && !state_.compare_exchange_weak(state, state + 1)) {
    }
    job = state / kOneJob;
    if (!(state & kOpen)) continue;
    if (worker < shares_in_use_) Drain(worker);
    state_.fetch_sub(1, std::memory_order_release);
  }
}

uint64_t ThreadPool::AwaitJobAfter(uint64_t job, int worker) {
  if (worker >= threads()) {
    std::unique_lock lock(mutex_);
    resized_.wait(lock, [&] { return worker < threads(); });
  }
  uint64_t state;
  const auto posted = [&] { return (state = state_.load()) / kOneJob != job; };
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int spins = 0; spins < kSpinsPerCheck; ++spins, Pause()) {
      if (posted()) return state;
    }
    // With more threads than CPUs, the thread that has work may be waiting for this one's CPU.
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);

  std::unique_lock lock(mutex_);
  ++sleepers_;
  job_posted_.wait(lock, posted);
  --sleepers_;
  return state;
}

void ThreadPool::Drain(int first_share) {
  for (int visited = 0; visited < shares_in_use_; ++visited) {
    Share& share = shares_[(first_share + visited) % shares_in_use_];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const size_t index = share.next.fetch_add(1, std::memory_order_relaxed);
      if (index < share.end) task_(context_, index);
    }
  }
}

}  // namespace pterun

int pterun_get_num_threads(void) { return pterun::ThreadPool::Get().threads(); }

bool pterun_set_num_threads(int count) {
  if (count < 1 || count > PTERUN_MAX_THREADS) return false;
  pterun::ThreadPool::Get().SetThreads(count);
  return true;
}

void pterun_parallel_for(size_t count, void (*task)(void*, size_t), void* context) {
  pterun::ThreadPool::Get().Run(count, task, context);
}
