#pragma once

#include <deque>
#include <memory>

#include "pterun/session.h"
#include "runtime/executor/executor_pool.h"
#include "runtime/graph/limits.h"
#include "runtime/reader/buffer_infos.h"
#include "runtime/reader/program.h"
#include "runtime/support/parallel.h"
#include "runtime/weights/cache_folder.h"

namespace pterun {

// The options of a load that also hold for its calls.
struct Resources {
  int threads;  // 0 for the process's.
  Limits limits;

  // Puts them in force on this thread.
  class Scope {
   public:
    explicit Scope(const Resources& resources)
        : limits_(resources.limits), work_(resources.threads) {}

   private:
    const LimitScope limits_;
    const WorkScope work_;
  };
};

// What all sessions share of one method. It does not need its program.
struct PlannedMethod {
  size_t index;  // Among the file's methods.
  std::shared_ptr<ExecutorPool> executors;
  std::shared_ptr<const CallSignature> signature;
  BufferInfos buffers;
  Resources resources;

  const Plan& plan() const { return executors->plan(); }
};

// A file, the options of its load, and the plans of the methods that have been used. Thread-safe.
class LoadedProgram {
 public:
  LoadedProgram(const pterun_source& pte, std::span<const pterun_source> data,
                const pterun_load_options& options);

  const Program& file() const { return *file_; }
  const Resources& resources() const { return resources_; }
  pterun_precision precision() const { return precision_; }

  // Plans it on the first call. Other threads that want the same method wait for that.
  std::shared_ptr<const PlannedMethod> Method(std::string_view name, pterun_precision precision);

 private:
  static constexpr int kPrecisions = 2;
  struct Slot {
    SlowMutex planning;
    BriefMutex mutex;
    std::shared_ptr<const PlannedMethod> method;
  };

  std::shared_ptr<const PlannedMethod> MakePlan(std::string_view name,
                                                pterun_precision precision) const;

  const Resources resources_;
  const pterun_precision precision_;
  const Device device_;
  std::optional<Program> file_;
  std::optional<CacheFolder> cache_;
  std::deque<Slot> slots_;  // For each method and precision.
};

}  // namespace pterun
