#pragma once

#include <cstdint>
#include <span>

namespace pterun {

// Memory that is needed from one node to another, both included.
struct Reservation {
  int first_node;
  int last_node;
  int64_t bytes;
  int64_t offset = 0;
};

// Gives each reservation an aligned offset that none alive at the same time overlaps, and returns
// the size of the arena. Takes O(n log n).
int64_t PlanArena(std::span<Reservation> reservations);

}  // namespace pterun
