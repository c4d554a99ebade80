#pragma once

#include <map>
#include <vector>

#include "runtime/device/stream.h"
#include "runtime/executor/memory_plan.h"

namespace pterun {

// Working memory on one side, host or device, in blocks that share space when their lifetimes
// allow.
//
// A block whose size varies is planned for what calls have needed. One that outgrows its place gets
// an allocation of its own until its lifetime ends, and a larger place before the next call.
class Arena {
 public:
  // Whether a block that is taken again in one call keeps its bytes, if it grows. A loop that
  // stacks its results relies on that.
  enum class Contents { kKept, kLost };

  // In the memory of the stream's device, or on the host if there is no stream.
  Arena(Stream* stream, Contents contents) : stream_(stream), contents_(contents) {}

  // Returns the block's number. `bytes` is what it needs in every call, which may be nothing.
  int AddBlock(int first_node, int last_node, int64_t bytes);
  // Throws if what every call needs is past the memory limit.
  void Plan();

  void BeginCall() {
    if (!is_ready_) Prepare();
  }
  // For a block that needs no more than it was added with.
  std::byte* PlaceOf(int block) const { return memory_.data() + places_[block].offset; }
  std::byte* Take(int block, int64_t bytes) {
    Need& need = needs_[block];
    const Reservation& place = places_[block];
    std::byte* data = bytes <= place.bytes ? PlaceOf(block) : Overflow(block, bytes);
    need.latest = bytes;
    need.recent = std::max(need.recent, bytes);
    return data;
  }
  // Says that no node before this one will run again in this call.
  void Reach(int node) {
    if (!overflows_.empty()) FreeOverflows(node);
  }

  // Grows whenever the places may have moved.
  uint64_t layout() const { return layout_; }

  // The rest are for between calls.
  // With what the last call's overflows may have left resident in the heap.
  int64_t bytes() const { return memory_.size() + peak_overflow_bytes_; }
  // Shrinks, if the calls since the last review needed much less than is planned.
  void Review();
  // Frees its memory, and forgets what calls have needed.
  void Release();

 private:
  struct Need {
    int64_t least;
    int64_t latest = 0;
    int64_t recent = 0;  // The most since the last review.
  };

  void Prepare();
  void FreeMemory();
  void PlanFor(int64_t Need::* size);
  std::byte* Overflow(int block, int64_t bytes);
  void FreeOverflows(int node);
  void CopyBytes(std::byte* to, std::byte* from, int64_t count) const;
  Buffer Allocate(int64_t bytes) const;

  Stream* const stream_;
  const Contents contents_;
  std::vector<Reservation> places_;
  std::vector<Need> needs_;
  int64_t planned_bytes_ = 0;
  Buffer memory_;
  uint64_t layout_ = 0;
  bool is_ready_ = false;
  bool is_outgrown_ = false;
  std::map<std::pair<int, int>, Buffer> overflows_;  // By last node and block.
  int64_t overflow_bytes_ = 0;
  int64_t peak_overflow_bytes_ = 0;
};

}  // namespace pterun
