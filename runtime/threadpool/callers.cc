#include "runtime/threadpool/callers.h"

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "runtime/threadpool/clock.h"

namespace pterun::callers {
namespace {

// The number of callers in the high half, and the workers that they want in the low half.
using Demand = uint64_t;
constexpr Demand kOneCaller = Demand{1} << 32;

Demand DemandOf(int threads) { return kOneCaller + (threads - 1); }

// A caller that leaves while others compute is likely to be back soon. Its core is kept for so
// long, or a worker would be woken in each gap and then compete with it.
constexpr int64_t kKeepCoreNs = 1'000'000;

// Written when a call begins or ends, and only read by jobs.
struct alignas(128) State {
  std::atomic<Demand> current{0};
  std::atomic<Demand> recent{0};  // Before the last caller left, or 0.
  std::atomic<int64_t> recent_until_ns{0};
};
constinit State state;

Demand Recent() {
  Demand recent = state.recent.load();
  if (recent == 0 || NowNs() < state.recent_until_ns.load()) return recent;
  state.recent.compare_exchange_strong(recent, 0);
  return 0;
}

}  // namespace

void Add(int threads) { state.current.fetch_add(DemandOf(threads)); }

void Remove(int threads) {
  const Demand before = state.current.fetch_sub(DemandOf(threads));
  if (before / kOneCaller == 1) return;
  state.recent_until_ns.store(NowNs() + kKeepCoreNs);
  state.recent.store(before);
}

int Count() { return static_cast<int>(state.current.load(std::memory_order_relaxed) / kOneCaller); }

Allowance Allow(int threads, int capacity, bool is_counted) {
  const Demand current = state.current.load() + (is_counted ? 0 : DemandOf(threads));
  const Demand demand = std::max(current, Recent());
  const int workers = std::max(capacity - static_cast<int>(demand / kOneCaller), 0);
  const int wanted_by_all = std::max(static_cast<int>(demand % kOneCaller), threads - 1);
  int granted = threads - 1;
  // Rounded up, so that no worker is left over.
  if (wanted_by_all > workers) granted = (granted * workers + wanted_by_all - 1) / wanted_by_all;
  return {.threads = 1 + granted, .first_worker = 0, .workers = workers, .capacity = capacity};
}

void Clear() {
  state.current.store(0);
  state.recent.store(0);
}

}  // namespace pterun::callers
