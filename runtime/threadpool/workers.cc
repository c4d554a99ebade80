#include "runtime/threadpool/workers.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <thread>

#include "pterun/threadpool.h"
#include "runtime/threadpool/callers.h"
#include "runtime/threadpool/clock.h"
#include "runtime/threadpool/doorbell.h"

namespace pterun {

constinit thread_local TaskContext task_context;

namespace workers {
namespace {

// Covers the gap between two operators, and between two calls from a Python loop.
constexpr int64_t kSpinNs = 500'000;
constexpr int kSpinsPerCheck = 128;
// A thread invites at most so many workers. In a wider job each of those invites more.
constexpr int kFanOut = 8;
// A worker leaves a job when so many shares in a row had nothing left to steal.
constexpr int kMaxEmptyShares = 8;

// One thread's run of tasks, with all that it needs to start, in one cache line.
struct alignas(64) Share {
  size_t next;  // Only through Next().
  size_t end;
  Tasks tasks;
  uint16_t slot;
  uint16_t group_end;  // Its thread finds workers for the slots after its own, up to this one.
  uint16_t width;
  uint16_t own_threads;
  Allowance allowance;  // The whole job's.

  std::atomic_ref<size_t> Next() { return std::atomic_ref(next); }
  Share& Sibling(int other_slot) { return this[other_slot - slot]; }
};
static_assert(sizeof(Share) == 64);

// A mailbox holds one of these three, or the address of a share plus one of the two flags.
constexpr uintptr_t kNotStarted = 0, kSpinning = 1, kSleeping = 2;
constexpr uintptr_t kInvited = 4, kAccepted = 8;

// Two cache lines, since CPUs fetch them in pairs.
struct alignas(128) Worker {
  std::atomic<uintptr_t> mailbox{kNotStarted};
  Doorbell doorbell;  // Rung by the thread that replaces kSleeping.
};
constinit Worker all_workers[PTERUN_MAX_THREADS - 1];

void Pause() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

// A job's start is a chain of cache misses, each on a line that another core has just written.
// Asking for the lines early lets the misses overlap.
void PrefetchForWriting(const void* address) {
#ifdef __x86_64__
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

void Serve(int index, int capacity);

bool StartThread(int index, int capacity) {
  Worker& worker = all_workers[index];
  if (!worker.doorbell.Open()) return false;
  try {
    std::thread(Serve, index, capacity).detach();
  } catch (const std::exception&) {
    worker.doorbell.Close();
    return false;
  }
  return true;
}

// The workers that one thread has invited to a job. Only that thread waits for them.
class Team {
 public:
  // Divides the slots after the leader's own into groups, and invites a worker to lead each.
  explicit Team(Share& leader) {
    const int first = leader.slot + 1, slots = leader.group_end - first;
    const int groups = std::min(slots, kFanOut);
    for (int group = 0; group < groups; ++group) {
      Share& share = leader.Sibling(first + slots * group / groups);
      share.group_end = first + slots * (group + 1) / groups;
      if (!InviteAny(share)) break;
    }
  }

  int first_worker(int otherwise) const { return size_ > 0 ? members_[0].worker : otherwise; }

  // An invitation that is not yet accepted is withdrawn, so nobody waits for a sleeper.
  void Join() const {
    for (int i = 0; i < size_; ++i) {
      std::atomic<uintptr_t>& mailbox = all_workers[members_[i].worker].mailbox;
      uintptr_t invited = members_[i].share + kInvited;
      if (mailbox.load() == invited && mailbox.compare_exchange_strong(invited, kSpinning))
        continue;
      for (int spins = 1; mailbox.load() == members_[i].share + kAccepted; ++spins) {
        Pause();
        if (spins % kSpinsPerCheck == 0) std::this_thread::yield();
      }
    }
  }

 private:
  // A slot goes to the same worker in each job if it can, since that one has its data cached.
  bool InviteAny(Share& share) {
    const Allowance allowance = share.allowance;
    const int preferred = allowance.first_worker + share.slot - 1;
    const uintptr_t address = reinterpret_cast<uintptr_t>(&share);
    for (int tried = 0; tried < allowance.workers; ++tried) {
      const int index = (preferred + tried) % allowance.workers;
      Worker& worker = all_workers[index];
      // The preferred one is most likely spinning, and a read would fetch its cache line twice.
      uintptr_t seen = tried == 0 ? kSpinning : worker.mailbox.load();
      while (seen <= kSleeping && !worker.mailbox.compare_exchange_weak(seen, address + kInvited)) {
      }
      if (seen > kSleeping) continue;
      if (seen == kSleeping) worker.doorbell.Ring();
      if (seen == kNotStarted && !StartThread(index, allowance.capacity)) {
        worker.mailbox.store(kNotStarted);
        return false;
      }
      members_[size_++] = {index, address};
      return true;
    }
    return false;
  }

  struct Member {
    int worker;
    uintptr_t share;
  };
  Member members_[kFanOut];
  int size_ = 0;
};

// Runs a share's tasks, then steals from the next shares. The job's caller visits them all, so
// every task runs even if no worker comes.
void Drain(Share& own) {
  const Tasks tasks = own.tasks;
  const int slot = own.slot, width = own.width;
  __builtin_prefetch(tasks.context);
  if (slot > 0) __builtin_prefetch(&own.Sibling((slot + 1) % width));
  int empty_shares = 0;
  for (int visited = 0; visited < width; ++visited) {
    Share& share = own.Sibling((slot + visited) % width);
    ++empty_shares;
    while (share.Next().load(std::memory_order_relaxed) < share.end) {
      const size_t index = share.Next().fetch_add(1, std::memory_order_relaxed);
      if (index < share.end) tasks.Run(index, slot);
      empty_shares = 0;
    }
    if (slot > 0 && empty_shares == kMaxEmptyShares) return;
  }
}

// Returns the first worker that it invited.
int TakePart(Share& share) {
  const Team team(share);
  const Allowance job = share.allowance;
  const int slot = share.slot, width = share.width;
  // Nested jobs look for workers after those of this job, each slot's in a range of its own.
  const int first_spare =
      job.first_worker + width - 1 + ThreadsBefore(slot, width, job.threads) - slot;
  const TaskContext outer = task_context;
  task_context = {share.own_threads,
                  {ThreadsOf(slot, width, job.threads), first_spare, job.workers, job.capacity}};
  Drain(share);
  task_context = outer;
  team.Join();
  return team.first_worker(job.first_worker);
}

// Returns null after a while, or as soon as the callers need this worker's core.
Share* SpinForInvitation(int index, int capacity) {
  std::atomic<uintptr_t>& mailbox = all_workers[index].mailbox;
  int64_t deadline = 0;
  for (;;) {
    for (int spins = 0; spins < kSpinsPerCheck; ++spins, Pause()) {
      uintptr_t seen = mailbox.load(std::memory_order_relaxed);
      if (!(seen & kInvited)) continue;
      const uintptr_t address = seen - kInvited;
      PrefetchForWriting(reinterpret_cast<const void*>(address));
      if (mailbox.compare_exchange_strong(seen, address + kAccepted)) {
        return reinterpret_cast<Share*>(address);
      }
    }
    if (deadline == 0) deadline = NowNs() + kSpinNs;
    if (index >= capacity - callers::Count() || NowNs() > deadline) return nullptr;
    // With more threads than CPUs, the thread that has work may be waiting for this one's CPU.
    std::this_thread::yield();
  }
}

void Serve(int index, int capacity) {
  Worker& worker = all_workers[index];
  for (;;) {
    if (Share* const share = SpinForInvitation(index, capacity)) {
      capacity = share->allowance.capacity;
      TakePart(*share);
      worker.mailbox.store(kSpinning, std::memory_order_release);
      continue;
    }
    uintptr_t idle = kSpinning;
    if (worker.mailbox.compare_exchange_strong(idle, kSleeping)) worker.doorbell.Wait();
  }
}

}  // namespace

int Run(const Tasks& tasks, size_t count, int width, const Allowance& allowance) {
  Share shares[PTERUN_MAX_THREADS];
  if (allowance.first_worker < allowance.workers) {
    PrefetchForWriting(&all_workers[allowance.first_worker]);
  }
  const size_t each = count / width, longer = count % width;
  size_t begin = 0;
  for (int slot = 0; slot < width; ++slot) {
    const size_t end = begin + each + (size_t(slot) < longer);
    shares[slot] = {.next = begin,
                    .end = end,
                    .tasks = tasks,
                    .slot = uint16_t(slot),
                    .group_end = uint16_t(width),
                    .width = uint16_t(width),
                    .own_threads = uint16_t(task_context.own_threads),
                    .allowance = allowance};
    begin = end;
  }
  return TakePart(shares[0]);
}

void Forget() {
  for (Worker& worker : all_workers) worker.mailbox.store(kNotStarted);
}

}  // namespace workers
}  // namespace pterun
