#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "runtime/executor/executor.h"
#include "runtime/process/fork.h"

namespace pterun {

// Lends executors of one plan to calls, so that working memory follows the number of calls that
// run at once, and not the number of sessions. Thread-safe.
//
// A thread that lives only while there is some gives back the memory that calls have left idle.
class ExecutorPool : public std::enable_shared_from_this<ExecutorPool> {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::seconds kIdleTime{2};

  // Throws as Executor's constructor does.
  explicit ExecutorPool(std::unique_ptr<const Plan> plan);

  const Plan& plan() const { return *plan_; }

  void Run(std::span<const pterun_value> inputs, std::span<pterun_value> outputs, Caller& caller);

  // Frees what has been idle for kIdleTime. Returns whether there will be more to free.
  bool Trim();

 private:
  struct Entry {
    explicit Entry(const Plan& plan) : executor(plan) {}

    Executor executor;
    Clock::time_point used_at = Clock::now();
    Clock::time_point reviewed_at = used_at;
  };

  std::unique_ptr<Entry> Borrow();
  void GiveBack(std::unique_ptr<Entry> entry);
  bool HoldsMuch() const;

  const std::unique_ptr<const Plan> plan_;
  BriefMutex mutex_;
  std::vector<std::unique_ptr<Entry>> idle_;  // The last was used last.
  uint32_t watched_at_depth_ = 0;             // See ForkDepth(). 0 if the trimmer does not know it.
};

}  // namespace pterun
