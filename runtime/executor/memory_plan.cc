#include "runtime/executor/memory_plan.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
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

int64_t AlignedBytes(const Reservation* reservation) {
  return RoundUp(reservation->bytes, kAlignment);
}

// Calls give(index) when a reservation has ended, and take(index) when one begins, until that
// returns false.
template <typename Give, typename Take>
void Replay(std::span<Reservation* const> by_start, const Give& give, const Take& take) {
  using End = std::pair<int, size_t>;
  std::priority_queue<End, std::vector<End>, std::greater<>> alive;
  for (size_t index = 0; index < by_start.size(); ++index) {
    for (; !alive.empty() && alive.top().first < by_start[index]->first_node; alive.pop()) {
      give(alive.top().second);
    }
    if (!take(index)) return;
    alive.emplace(by_start[index]->last_node, index);
  }
}

int64_t PlanTightly(std::span<Reservation* const> by_start) {
  Arena arena;
  Replay(
      by_start, [&](size_t i) { arena.Give(by_start[i]->offset, AlignedBytes(by_start[i])); },
      [&](size_t i) {
        by_start[i]->offset = arena.Take(AlignedBytes(by_start[i]));
        return arena.size() <= kMaxBytes;  // Or the caller's allocation refuses it.
      });
  return arena.size();
}

// Puts each in the middle of the lane that was freed last. Threads split a tensor in order, so an
// address then stays with the same half of them, whatever the tensors' sizes, and a write need not
// take its line from a distant core. It changes nothing if it would need more than `most` bytes.
std::optional<int64_t> PlanInLanes(std::span<Reservation* const> by_start, int64_t most) {
  constexpr int64_t kLeastSharedBytes = 1 << 15;
  std::vector<int64_t> widths;
  std::vector<size_t> lanes(by_start.size()), unused[2];  // The small keep to lanes of their own.
  const auto unused_for = [&](size_t i) -> std::vector<size_t>& {
    return unused[by_start[i]->bytes >= kLeastSharedBytes];
  };
  int64_t total = 0;
  Replay(
      by_start, [&](size_t i) { unused_for(i).push_back(lanes[i]); },
      [&](size_t i) {
        std::vector<size_t>& choices = unused_for(i);
        if (choices.empty()) {
          choices.push_back(widths.size());
          widths.push_back(0);
        }
        lanes[i] = choices.back();
        choices.pop_back();
        const int64_t growth = std::max<int64_t>(AlignedBytes(by_start[i]) - widths[lanes[i]], 0);
        widths[lanes[i]] += growth;
        total += growth;
        return total <= most;
      });
  if (total > most) return std::nullopt;
  std::vector<int64_t> starts(widths.size());
  std::exclusive_scan(widths.begin(), widths.end(), starts.begin(), int64_t{0});
  for (size_t i = 0; i < by_start.size(); ++i) {
    const int64_t spare = widths[lanes[i]] - AlignedBytes(by_start[i]);
    by_start[i]->offset = starts[lanes[i]] + spare / 2 / kAlignment * kAlignment;
  }
  return total;
}

}  // namespace

int64_t PlanArena(std::span<Reservation> reservations) {
  constexpr int64_t kMostSpareBytes = 4 << 20;
  std::vector<Reservation*> by_start;
  for (Reservation& reservation : reservations) {
    if (reservation.bytes > 0) by_start.push_back(&reservation);
  }
  std::ranges::stable_sort(by_start, {}, &Reservation::first_node);
  const int64_t tight = PlanTightly(by_start);
  if (tight > kMaxBytes) return tight;
  return PlanInLanes(by_start, tight + std::min(tight / 2, kMostSpareBytes)).value_or(tight);
}

}  // namespace pterun
