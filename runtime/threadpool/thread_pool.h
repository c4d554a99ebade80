#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "pterun/threadpool.h"

namespace pterun {

// Workers start on first need, spin briefly between jobs and then sleep. They are never joined:
// the pool outlives every static destructor, and exit does not wait for it.
class ThreadPool {
 public:
  using Task = void (*)(void* context, size_t index);

  // The child of a fork gets a fresh pool of the same size.
  static ThreadPool& Get();

  int threads() const { return threads_.load(std::memory_order_relaxed); }
  void SetThreads(int count);
  void Run(size_t count, Task task, void* context);

 private:
  struct alignas(64) Share {
    std::atomic<size_t> next;
    size_t end;
  };

  explicit ThreadPool(int threads) : threads_(threads) {}

  int StartWorkers(int threads);
  void Serve(int worker);
  uint64_t AwaitJobAfter(uint64_t job, int worker);
  void Drain(int first_share);

  std::atomic<int> threads_;
  std::atomic<bool> busy_{false};

  // Written by the thread that set busy_, before it opens the job.
  int started_ = 1;
  int shares_in_use_ = 0;
  Task task_ = nullptr;
  void* context_ = nullptr;
  std::array<Share, PTERUN_MAX_THREADS> shares_{};

  // The job's number, whether workers may still join it, and how many are in it. A worker that
  // wakes late finds the job closed, so nobody waits for a sleeper.
  alignas(64) std::atomic<uint64_t> state_{0};

  alignas(64) std::atomic<int> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable job_posted_;
  std::condition_variable resized_;
};

}  // namespace pterun
