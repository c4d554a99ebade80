#include "pterun/threadpool.h"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <latch>
#include <map>
#include <mutex>
#include <numeric>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "doctest/doctest.h"
#include "runtime/support/cgroup.h"
#include "runtime/support/parallel.h"
#include "runtime/threadpool/default_size.h"

// Or the sanitizer would end a child that starts threads, and delay each exit by a second.
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_options() {
  return "die_after_fork=0:atexit_sleep_ms=0";
}

namespace pterun {
namespace {

using namespace std::chrono_literals;

template <typename Condition>
bool Eventually(const Condition& holds) {
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  while (!holds() && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(50us);
  return holds();
}

// Shows that so many tasks are running at one moment.
class Meeting {
 public:
  explicit Meeting(int size) : size_(size) {}

  void Attend() {
    ++arrived_;
    if (!failed_ && !Eventually([&] { return arrived_ >= size_; })) failed_ = true;
  }
  bool took_place() const { return arrived_ == size_ && !failed_; }

 private:
  const int size_;
  std::atomic<int> arrived_ = 0;
  std::atomic<bool> failed_ = false;
};

class ThreadSet {
 public:
  void AddThisThread() {
    const std::lock_guard lock(mutex_);
    ids.insert(syscall(SYS_gettid));
  }
  std::set<long> ids;

 private:
  std::mutex mutex_;
};

// Computes, as far as the pool knows, until it is destroyed.
class OtherCaller {
 public:
  explicit OtherCaller(int threads = 0)
      : thread_([this, threads] {
          const WorkScope scope(threads);
          began_.count_down();
          may_end_.wait();
        }) {
    began_.wait();
  }
  ~OtherCaller() { may_end_.count_down(); }

 private:
  std::latch began_{1}, may_end_{1};
  std::jthread thread_;
};

// Also waits until the pool has stopped keeping cores for earlier callers.
void SetThreads(int count) {
  REQUIRE(pterun_set_num_threads(count));
  REQUIRE(Eventually([&] { return pterun_get_available_threads() == count; }));
}

bool VisitsEachIndexOnce(int64_t count) {
  // Plain integers, so that the sanitizer checks the order of the tasks and their caller.
  std::vector<int> visits(count, 0);
  ParallelFor(count, [&](int64_t index) { ++visits[index]; });
  return std::ranges::count(visits, 1) == count;
}

bool RunsAtOnce(int tasks) {
  Meeting meeting(tasks);
  ParallelFor(tasks, [&](int64_t) { meeting.Attend(); });
  return meeting.took_place();
}

// The tasks are slow enough for every worker that is invited to get one.
size_t CountThreadsUsed() {
  ThreadSet threads;
  ParallelFor(3, [&](int64_t) {
    ParallelFor(20, [&](int64_t) {
      threads.AddThisThread();
      std::this_thread::sleep_for(200us);
    });
  });
  return threads.ids.size();
}

template <typename Check>
bool HoldsInChild(const Check& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(check() ? 0 : 1);
  }
  int status = 0;
  return waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

bool PoolWorks() {
  const WorkScope scope(3);
  return pterun_get_available_threads() == 3 && RunsAtOnce(3) && VisitsEachIndexOnce(100);
}

// The next two tests must come first: they need a pool that has never been used.
TEST_CASE("a fork inside another thread's first job gives a child whose pool works") {
  CHECK(HoldsInChild([] {
    std::latch all_inside(4), has_forked(1);
    const std::jthread first_user([&] {
      const WorkScope scope(4);
      ParallelFor(4, [&](int64_t) {
        all_inside.count_down();
        has_forked.wait();
      });
    });
    all_inside.wait();
    const bool works = HoldsInChild(PoolWorks);
    has_forked.count_down();
    return works;
  }));
}

// The first use allocates memory, and the sanitizers' allocators can stay locked in a child.
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
TEST_CASE("a fork during the pool's first use gives a child whose pool works") {
  for (auto delay = 0us; delay < 600us; delay += 40us) {
    CHECK(HoldsInChild([&] {
      std::atomic<bool> has_started = false;
      const std::jthread first_user([&] {
        has_started = true;
        const WorkScope scope(4);
        VisitsEachIndexOnce(100);
      });
      while (!has_started) std::this_thread::yield();
      std::this_thread::sleep_for(delay);
      return HoldsInChild(PoolWorks);
    }));
  }
}
#endif

TEST_CASE("a fork during other threads' jobs gives a child whose pool works") {
  SetThreads(6);
  REQUIRE(RunsAtOnce(6));
  std::latch both_began(2);
  const auto work = [&](std::stop_token stop) {
    const WorkScope scope(0);
    both_began.count_down();
    while (!stop.stop_requested()) ParallelFor(2, [](int64_t) { ParallelFor(9, [](int64_t) {}); });
  };
  const std::jthread first(work), second(work);
  both_began.wait();
  for (int round = 0; round < 20; ++round) CHECK(HoldsInChild(PoolWorks));
}

TEST_CASE("a child counts only the caller that forked") {
  SetThreads(4);
  const OtherCaller other;
  const WorkScope scope(0);
  CHECK(HoldsInChild([] {
    const bool has_every_thread = RunsAtOnce(4);
    pterun_end_work();
    return has_every_thread && pterun_get_available_threads() == 4;
  }));
}

TEST_CASE("each index runs once, as the pool grows and shrinks") {
  for (const int threads : {1, 2, 9, 3, 64, PTERUN_MAX_THREADS, 2}) {
    SetThreads(threads);
    for (const int64_t count : {0, 1, 2, 7, 65, 1000}) CHECK(VisitsEachIndexOnce(count));
  }
}

TEST_CASE("every thread takes part, also after the workers have gone to sleep") {
  for (const int threads : {3, 10, 100}) {
    SetThreads(threads);
    CHECK(RunsAtOnce(threads));
    std::this_thread::sleep_for(20ms);
    CHECK(RunsAtOnce(threads));
  }
}

TEST_CASE("a thread's own count overrides the process's, inside its tasks too") {
  SetThreads(2);
  CHECK(pterun_use_threads(5) == 0);
  CHECK(pterun_get_num_threads() == 5);
  std::jthread([] { CHECK(pterun_get_num_threads() == 2); }).join();
  Meeting meeting(5);
  std::atomic<int> total = 0;
  ParallelFor(5, [&](int64_t) {
    meeting.Attend();
    total += pterun_get_num_threads();
  });
  CHECK(meeting.took_place());
  CHECK(total == 25);

  CHECK(pterun_use_threads(1000) == 5);
  CHECK(pterun_use_threads(-1) == PTERUN_MAX_THREADS);
  CHECK(pterun_get_num_threads() == 2);
}

TEST_CASE("a job and its nested jobs keep to their caller's count") {
  SetThreads(16);
  for (const size_t threads : {1, 2, 7}) {
    const WorkScope scope(threads);
    CHECK(CountThreadsUsed() <= threads);
  }
}

TEST_CASE("nested jobs get the threads that the outer job leaves") {
  SetThreads(12);
  Meeting meeting(12);
  ParallelFor(3, [&](int64_t) {
    CHECK(pterun_get_available_threads() == 4);
    ParallelFor(4, [&](int64_t) { meeting.Attend(); });
  });
  CHECK(meeting.took_place());
}

TEST_CASE("two callers' jobs both get workers") {
  SetThreads(6);
  Meeting meeting(6);
  std::latch both_began(2);
  const auto work = [&] {
    const WorkScope scope(0);
    both_began.arrive_and_wait();
    CHECK(pterun_get_available_threads() == 3);
    ParallelFor(3, [&](int64_t) { meeting.Attend(); });
  };
  std::jthread other(work);
  work();
  other.join();
  CHECK(meeting.took_place());
}

TEST_CASE("each caller takes the place of a worker, even between its jobs") {
  SetThreads(3);
  {
    const OtherCaller second;
    CHECK(pterun_get_available_threads() == 2);
    CHECK(CountThreadsUsed() <= 2);
    const OtherCaller third;
    CHECK(CountThreadsUsed() == 1);
    const OtherCaller fourth;
    CHECK(CountThreadsUsed() == 1);
  }
  CHECK(Eventually([] { return pterun_get_available_threads() == 3; }));
}

TEST_CASE("a caller that wants one thread leaves all the others") {
  SetThreads(16);
  const OtherCaller modest(1);
  CHECK(pterun_get_available_threads() == 15);
  CHECK(RunsAtOnce(15));
}

// Empty unless the thread is asleep. Otherwise it changes whenever the thread has run.
std::string SleepRecord(long thread) {
  const std::string status =
      cgroup::ReadFile("/proc/self/task/" + std::to_string(thread) + "/status");
  return status.find("State:\tS") == status.npos ? "" : status.substr(status.find("voluntary_"));
}

TEST_CASE("a job wakes no worker that it has no task for") {
  SetThreads(12);
  ThreadSet workers;
  Meeting meeting(12);
  ParallelFor(12, [&](int64_t) {
    workers.AddThisThread();
    meeting.Attend();
  });
  workers.ids.erase(syscall(SYS_gettid));
  REQUIRE(workers.ids.size() == 11);

  const auto read_records = [&] {
    std::map<long, std::string> records;
    for (const long id : workers.ids) records[id] = SleepRecord(id);
    return records;
  };
  std::map<long, std::string> before;
  REQUIRE(Eventually([&] {
    before = read_records();
    std::this_thread::sleep_for(20ms);
    const auto is_awake = [](const auto& record) { return record.second.empty(); };
    return std::ranges::none_of(before, is_awake) && before == read_records();
  }));
  for (int round = 0; round < 20; ++round) CHECK(RunsAtOnce(3));
  int woken = 0;
  for (const auto& [id, record] : read_records()) woken += record != before[id];
  CHECK(woken == 2);
}

TEST_CASE("no two threads have one slot") {
  SetThreads(100);
  for (const int slots : {1, 3, 80}) {
    Meeting meeting(slots);
    std::vector<int> uses(slots, 0);
    ParallelForSlots(1000, slots, [&](int64_t, int slot) {
      if (uses.at(slot)++ == 0) meeting.Attend();
    });
    CHECK(meeting.took_place());
    CHECK(std::accumulate(uses.begin(), uses.end(), 0) == 1000);
  }
}

TEST_CASE("many callers with nested jobs finish, while the counts change") {
  constexpr int kCallers = 6, kRounds = 150;
  std::atomic<int> wrong = 0;
  const auto work = [&](int seed) {
    std::minstd_rand random(seed + 1);
    for (int round = 0; round < kRounds; ++round) {
      if (seed == 0) pterun_set_num_threads(1 + random() % 64);
      std::optional<WorkScope> scope;
      if (random() % 4 > 0) scope.emplace(random() % 2 * (random() % 65));
      const int64_t inner = random() % 40;
      std::vector<int> visits(1 + random() % 30, 0);
      ParallelFor(visits.size(), [&](int64_t i) { visits[i] += VisitsEachIndexOnce(inner); });
      wrong += std::ranges::count(visits, 1) != std::ssize(visits);
    }
  };
  std::vector<std::jthread> callers;
  for (int seed = 0; seed < kCallers; ++seed) callers.emplace_back(work, seed);
  callers.clear();
  CHECK(wrong == 0);
}

TEST_CASE("a task's error reaches the caller") {
  SetThreads(4);
  const auto fail = [](int64_t index) {
    if (index == 77) Throw(PTERUN_ERROR_EXECUTION, "task ", index);
  };
  CHECK_THROWS_WITH(ParallelFor(100, fail), "task 77");
  CHECK(VisitsEachIndexOnce(100));
}

int64_t ThreadCpuNs() {
  timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

TEST_CASE("a recording gives each job's tasks, work and span") {
  constexpr int64_t kTaskNs = 1'000'000;
  const auto task = [&](int64_t) {
    for (const int64_t end = ThreadCpuNs() + kTaskNs; ThreadCpuNs() < end;) {
    }
  };
  const WorkScope scope(8);
  pterun_job_record records[3] = {};
  pterun_record_jobs(records, 2);
  ParallelFor(9, task);
  ParallelFor(2, [&](int64_t) { ParallelFor(pterun_get_available_threads(), task); });
  CHECK(CountThreadsUsed() == 1);
  CHECK(pterun_record_jobs(nullptr, 0) == 3);

  // A task may take longer than it meant to, but never less.
  const auto& [flat, nested, beyond_capacity] = records;
  CHECK(flat.tasks == 9);
  CHECK(flat.span_ns >= 2 * kTaskNs);
  CHECK(flat.work_ns - flat.span_ns >= 7 * kTaskNs);
  CHECK(nested.start_ns >= flat.start_ns + flat.work_ns);
  CHECK(nested.tasks == 8);
  CHECK(nested.span_ns >= kTaskNs);
  CHECK(nested.work_ns - nested.span_ns >= 7 * kTaskNs);
  CHECK(beyond_capacity.tasks == 0);
}

TEST_CASE("the CPUs of one core count once") {
  const std::string root = std::getenv("TEST_TMPDIR");
  for (int cpu = 0; cpu < 4; ++cpu) {
    const std::string folder =
        root + "/sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology";
    std::filesystem::create_directories(folder);
    std::ofstream(folder + "/thread_siblings_list") << cpu % 2 << "," << cpu % 2 + 2 << "\n";
  }
  CHECK(CountCores(std::vector{0, 1, 2, 3}, root) == 2);
  CHECK(CountCores(std::vector{0, 2}, root) == 1);
  CHECK(CountCores(std::vector{2, 3}, root) == 2);
  CHECK(CountCores(std::vector{0, 2, 8, 9}, root) == 3);
}

}  // namespace
}  // namespace pterun
