#include "runtime/executor/memory_plan.h"

#include <algorithm>
#include <random>
#include <vector>

#include "doctest/doctest.h"

namespace pterun {
namespace {

TEST_CASE("reservations alive together never overlap") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<Reservation> all;
    for (int i = 0; i < 60; ++i) {
      const int first = random() % 40;
      all.push_back({first, first + int(random() % 8), int64_t(1 + random() % 3000)});
    }
    const int64_t size = PlanArena(all);
    for (const Reservation& a : all) {
      REQUIRE((a.offset % 64 == 0 && a.offset >= 0 && a.offset + a.bytes <= size));
      const auto clashes = [&](const Reservation& b) {
        return &a != &b && a.first_node <= b.last_node && b.first_node <= a.last_node &&
               a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
      };
      REQUIRE(std::none_of(all.begin(), all.end(), clashes));
    }
  }
}

TEST_CASE("a chain of any length needs two buffers") {
  std::vector<Reservation> chain;
  for (int node = 0; node < 1000; ++node) chain.push_back({node, node + 1, 640});
  CHECK(PlanArena(chain) == 1280);
}

}  // namespace
}  // namespace pterun
