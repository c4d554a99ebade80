#include "pterun/threadpool.h"

#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "doctest/doctest.h"
#include "runtime/support/parallel.h"

namespace pterun {
namespace {

bool VisitsEachIndexOnce(int64_t count) {
  std::vector<std::atomic<int>> visits(count);
  ParallelFor(count, [&](int64_t index) { ++visits[index]; });
  return std::ranges::all_of(visits, [](const auto& times) { return times == 1; });
}

TEST_CASE("each index runs once, as the pool grows and shrinks") {
  for (const int threads : {1, 2, 9, 3, 64, 2}) {
    REQUIRE(pterun_set_num_threads(threads));
    for (const int64_t count : {0, 1, 2, 7, 1000}) CHECK(VisitsEachIndexOnce(count));
  }
}

TEST_CASE("tasks run at the same time, also after the workers have gone to sleep") {
  pterun_set_num_threads(3);
  for (int round = 0; round < 2; ++round) {
    std::mutex mutex;
    std::set<std::thread::id> threads;
    std::atomic<int> arrived = 0;
    ParallelFor(3, [&](int64_t) {
      for (++arrived; arrived < 3;) std::this_thread::yield();
      const std::lock_guard lock(mutex);
      threads.insert(std::this_thread::get_id());
    });
    CHECK(threads.size() == 3);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

TEST_CASE("nested and concurrent calls finish") {
  pterun_set_num_threads(4);
  std::atomic<int> good = 0;
  const auto work = [&] {
    for (int i = 0; i < 200; ++i) ParallelFor(5, [&](int64_t) { good += VisitsEachIndexOnce(9); });
  };
  std::thread other(work);
  work();
  other.join();
  CHECK(good == 2000);
}

TEST_CASE("a task's error reaches the caller") {
  pterun_set_num_threads(4);
  const auto fail = [](int64_t index) {
    if (index == 77) Throw(PTERUN_ERROR_EXECUTION, "task ", index);
  };
  CHECK_THROWS_WITH(ParallelFor(100, fail), "task 77");
  CHECK(VisitsEachIndexOnce(100));
}

}  // namespace
}  // namespace pterun
