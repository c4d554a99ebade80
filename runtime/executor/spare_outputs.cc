#include "runtime/executor/spare_outputs.h"

#include <algorithm>
#include <mutex>
#include <utility>

namespace pterun {

Buffer SpareOutputs::Take(int64_t bytes) {
  std::vector<Buffer> unfit(spares_.size());
  {
    const std::lock_guard lock(mutex_);
    const auto fit = std::ranges::find_if(spares_, [&](const Buffer& spare) {
      return spare.size() >= bytes && spare.size() <= bytes + bytes / 4;
    });
    taken_ += fit == spares_.end() ? bytes : fit->size();
    most_taken_ = std::max(most_taken_, taken_);
    if (fit != spares_.end()) {
      held_ -= fit->size();
      return std::move(*fit);
    }
    // The shapes may have changed.
    std::ranges::swap_ranges(spares_, unfit);
    held_ = 0;
  }
  unfit.clear();
  return Buffer(bytes);
}

void SpareOutputs::Keep(Buffer buffer) noexcept {
  const std::lock_guard lock(mutex_);
  const auto room = std::ranges::find(spares_, nullptr, &Buffer::data);
  if (room == spares_.end() || held_ + buffer.size() > 2 * most_taken_) return;
  held_ += buffer.size();
  *room = std::move(buffer);
}

void SpareOutputs::EndCall() { last_taken_ = std::exchange(taken_, 0); }

}  // namespace pterun
