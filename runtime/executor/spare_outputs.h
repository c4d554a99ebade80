#pragma once

#include <vector>

#include "runtime/graph/storage.h"
#include "runtime/process/fork.h"

namespace pterun {

// Keeps the memory of large outputs that the caller has freed, for an executor's next calls. The C
// library would often give it to the system, and faulting it in again takes longer than most
// layers.
//
// It holds at most twice what one call has taken. Any thread may call Keep().
class SpareOutputs {
 public:
  // The heap keeps smaller blocks by itself.
  static constexpr int64_t kLeastBytes = 64 << 10;

  explicit SpareOutputs(size_t outputs) : spares_(2 * outputs) {}

  // Of at least this size.
  Buffer Take(int64_t bytes);
  void Keep(Buffer buffer) noexcept;
  void EndCall();

  // The most that one call has taken.
  int64_t bytes() const { return most_taken_; }
  bool is_oversized() const { return last_taken_ < most_taken_ / 2; }

 private:
  BriefMutex mutex_;
  std::vector<Buffer> spares_;  // Some are empty.
  int64_t held_ = 0;
  int64_t most_taken_ = 0;
  int64_t taken_ = 0;  // By this call.
  int64_t last_taken_ = 0;
};

}  // namespace pterun
