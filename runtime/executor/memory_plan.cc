#include "runtime/executor/memory_plan.h"

#include <algorithm>
#include <map>
#include <queue>
#include <set>
#include <vector>

#include "runtime/graph/storage.h"
#include "runtime/support/dims.h"

namespace pterun {
namespace {

// A best-fit allocator over a range that grows at its end.
class Arena {
 public:
  int64_t size() const { return size_; }

  int64_t Take(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [length, offset] = *fit;
      RemoveGap(offset);
      if (length > bytes) AddGap(offset + bytes, length - bytes);
      return offset;
    }
    const int64_t offset = AbsorbGapBefore(size_);
    size_ = offset + bytes;
    return offset;
  }

  void Give(int64_t offset, int64_t bytes) {
    int64_t end = offset + bytes;
    if (by_offset_.contains(end)) end += RemoveGap(end);
    offset = AbsorbGapBefore(offset);
    AddGap(offset, end - offset);
  }

 private:
  void AddGap(int64_t offset, int64_t length) {
    by_offset_[offset] = length;
    by_size_.emplace(length, offset);
  }

  int64_t RemoveGap(int64_t offset) {
    const int64_t length = by_offset_.extract(offset).mapped();
    by_size_.erase({length, offset});
    return length;
  }

  // Removes the gap that ends at `end` and returns its start, or returns `end` if there is none.
  int64_t AbsorbGapBefore(int64_t end) {
    const auto after = by_offset_.lower_bound(end);
    if (after == by_offset_.begin()) return end;
    const auto [offset, length] = *std::prev(after);
    return offset + length == end ? end - RemoveGap(offset) : end;
  }

  int64_t size_ = 0;
  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

}  // namespace

int64_t PlanArena(std::span<Reservation> reservations) {
  std::vector<Reservation*> by_start;
  for (Reservation& reservation : reservations) {
    if (reservation.bytes > 0) by_start.push_back(&reservation);
  }
  std::ranges::stable_sort(by_start, {}, &Reservation::first_node);

  const auto ends_later = [](Reservation* a, Reservation* b) {
    return a->last_node > b->last_node;
  };
  std::priority_queue<Reservation*, std::vector<Reservation*>, decltype(ends_later)> alive;
  Arena arena;
  for (Reservation* reservation : by_start) {
    for (; !alive.empty() && alive.top()->last_node < reservation->first_node; alive.pop()) {
      arena.Give(alive.top()->offset, RoundUp(alive.top()->bytes, kAlignment));
    }
    reservation->offset = arena.Take(RoundUp(reservation->bytes, kAlignment));
    alive.push(reservation);
    if (arena.size() > kMaxBytes) break;  // The caller's allocation refuses it.
  }
  return arena.size();
}

}  // namespace pterun
