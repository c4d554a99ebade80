#include "runtime/executor/executor_pool.h"

#include <list>
#include <mutex>
#include <thread>
#include <utility>

namespace pterun {
namespace {

constexpr int64_t kMuchMemory = 1 << 20;

// Calls Trim() on pools until they have nothing more to free.
class Trimmer {
 public:
  // Returns false if the system refuses a thread.
  bool Watch(std::weak_ptr<ExecutorPool> pool) noexcept try {
    std::unique_lock lock(mutex_);
    if (!pools_) pools_ = new Pools;
    pools_->push_back(std::move(pool));
    if (std::exchange(runs_at_depth_, ForkDepth()) == ForkDepth()) return true;
    lock.unlock();
    std::thread(&Trimmer::Serve, this).detach();
    return true;
  } catch (const std::exception&) {
    const std::lock_guard lock(mutex_);
    runs_at_depth_ = 0;
    return false;
  }

 private:
  using Pools = std::list<std::weak_ptr<ExecutorPool>>;

  void Serve() {
    for (Pools pools;;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(500));
      {
        const std::lock_guard lock(mutex_);
        pools.splice(pools.end(), *pools_);
        if (pools.empty()) {
          runs_at_depth_ = 0;
          return;
        }
      }
      pools.remove_if([](const std::weak_ptr<ExecutorPool>& watched) {
        const std::shared_ptr<ExecutorPool> pool = watched.lock();
        return !pool || !pool->Trim();
      });
    }
  }

  BriefMutex mutex_;
  Pools* pools_ = nullptr;  // Never destroyed: the thread may still run at exit.
  uint32_t runs_at_depth_ = 0;
};

constinit Trimmer trimmer;

}  // namespace

ExecutorPool::ExecutorPool(std::unique_ptr<const Plan> plan) : plan_(std::move(plan)) {
  idle_.push_back(std::make_unique<Entry>(*plan_));
}

void ExecutorPool::Run(std::span<const pterun_value> inputs, std::span<pterun_value> outputs,
                       Caller& caller) {
  std::unique_ptr<Entry> entry = Borrow();
  try {
    entry->executor.Run(inputs, outputs, caller);
  } catch (...) {
    GiveBack(std::move(entry));
    throw;
  }
  GiveBack(std::move(entry));
}

std::unique_ptr<ExecutorPool::Entry> ExecutorPool::Borrow() {
  std::unique_lock lock(mutex_);
  if (idle_.empty()) {
    lock.unlock();
    return std::make_unique<Entry>(*plan_);
  }
  std::unique_ptr<Entry> entry = std::move(idle_.back());
  idle_.pop_back();
  return entry;
}

void ExecutorPool::GiveBack(std::unique_ptr<Entry> entry) {
  entry->used_at = Clock::now();
  if (entry->used_at - entry->reviewed_at >= kIdleTime / 2) {
    entry->reviewed_at = entry->used_at;
    const int64_t before = entry->executor.bytes();
    entry->executor.Review();
    if (before - entry->executor.bytes() >= kMuchMemory) ReturnFreedMemoryIfMuch();
  }
  std::unique_lock lock(mutex_);
  idle_.push_back(std::move(entry));
  if (watched_at_depth_ == ForkDepth() || !HoldsMuch()) return;
  watched_at_depth_ = ForkDepth();
  lock.unlock();
  if (trimmer.Watch(weak_from_this())) return;
  lock.lock();
  watched_at_depth_ = 0;
}

bool ExecutorPool::HoldsMuch() const {
  return idle_.size() > 1 || (!idle_.empty() && idle_[0]->executor.bytes() >= kMuchMemory);
}

bool ExecutorPool::Trim() {
  // The lock is not for freeing under, so the stale ones are taken out first.
  bool has_freed = false;
  for (const Clock::time_point cutoff = Clock::now() - kIdleTime;; has_freed = true) {
    std::unique_lock lock(mutex_);
    if (!HoldsMuch() || idle_[0]->used_at > cutoff) break;
    std::unique_ptr<Entry> stale = std::move(idle_[0]);
    idle_.erase(idle_.begin());
    const bool is_last = idle_.empty();
    lock.unlock();
    if (!is_last) continue;
    // Its shapes are worth keeping.
    stale->executor.Release();
    lock.lock();
    if (idle_.empty()) idle_.push_back(std::move(stale));
    lock.unlock();
  }
  if (has_freed) ReturnFreedMemoryIfMuch();
  const std::lock_guard lock(mutex_);
  if (!HoldsMuch()) watched_at_depth_ = 0;
  return watched_at_depth_ != 0;
}

}  // namespace pterun
