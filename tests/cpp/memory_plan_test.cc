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
      all.push_back(
          {first, first + int(random() % 8), int64_t(1 + random() % (trial % 2 ? 3000 : 99'000))});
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

TEST_CASE("tensors that take turns with a place share its middle") {
  std::vector<Reservation> chain;
  for (const int64_t kib : {256, 256, 64, 128, 192, 64}) {
    chain.push_back({int(chain.size()), int(chain.size()) + 1, kib << 10});
  }
  CHECK(PlanArena(chain) == 512 << 10);
  for (const Reservation& each : chain) {
    CHECK(each.offset + each.bytes / 2 == (each.first_node % 2 ? 384 : 128) << 10);
  }
}

TEST_CASE("small tensors that last do not each keep a large one's place") {
  constexpr int64_t kLarge = 1 << 24, kSmall = 1 << 16;
  std::vector<Reservation> all;
  for (int node = 0; node < 40; node += 2) {
    all.push_back({node, node, kLarge});
    all.push_back({node + 1, 99, kSmall});
  }
  CHECK(PlanArena(all) == kLarge + 19 * kSmall);
}

}  // namespace
}  // namespace pterun
