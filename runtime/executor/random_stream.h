#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/process/fork.h"

namespace pterun {

// Hands out positions in a stream of 2^64 random numbers. Thread-safe. The child of a fork finds
// itself at another place in it.
class RandomStream {
 public:
  explicit RandomStream(uint64_t position) { MoveTo(position); }

  // So that neighbouring seeds do not give the same numbers, one place apart.
  static uint64_t PositionOfSeed(uint64_t seed) {
    seed = (seed ^ seed >> 33 ^ 0x5851f42d4c957f2d) * 0xff51afd7ed558ccd;
    seed = (seed ^ seed >> 33) * 0xc4ceb9fe1a85ec53;
    return seed ^ seed >> 33;
  }

  void MoveTo(uint64_t position) { next_ = position - ForkLineage(); }
  uint64_t Take(uint64_t count) { return next_.fetch_add(count) + ForkLineage(); }

 private:
  std::atomic<uint64_t> next_;
};

}  // namespace pterun
