#include "runtime/executor/arena.h"

#include "runtime/graph/limits.h"

namespace pterun {

int Arena::AddBlock(int first_node, int last_node, int64_t bytes) {
  places_.push_back({first_node, last_node, bytes});
  needs_.push_back({bytes});
  return int(places_.size()) - 1;
}

void Arena::Plan() {
  PlanFor(&Need::least);
  CheckLimit(PTERUN_LIMIT_MEMORY, planned_bytes_, "needs");
}

void Arena::PlanFor(int64_t Need::* size) {
  FreeMemory();
  for (size_t block = 0; block < places_.size(); ++block) {
    places_[block].bytes = std::max(needs_[block].least, needs_[block].*size);
    places_[block].offset = 0;
  }
  planned_bytes_ = PlanArena(places_);
  is_outgrown_ = false;
}

void Arena::Prepare() {
  if (is_outgrown_) {
    FreeMemory();
    for (size_t block = 0; block < places_.size(); ++block) {
      int64_t& planned = places_[block].bytes;
      const int64_t needed = needs_[block].recent;
      // What has grown twice, like a context, is likely to go on growing.
      if (needed > planned) planned = planned == needs_[block].least ? needed : needed + needed / 4;
    }
    planned_bytes_ = PlanArena(places_);
    is_outgrown_ = false;
  }
  try {
    memory_ = Allocate(planned_bytes_);
  } catch (const Error&) {
    // The largest sizes of several calls may not fit together, though those of each call do.
    Release();
    memory_ = Allocate(planned_bytes_);
  }
  ++layout_;
  is_ready_ = true;
}

std::byte* Arena::Overflow(int block, int64_t bytes) {
  is_outgrown_ = true;
  is_ready_ = false;
  const Reservation& place = places_[block];
  const int64_t kept = contents_ == Contents::kKept ? needs_[block].latest : 0;
  Buffer& buffer = overflows_[{place.last_node, block}];
  if (bytes > buffer.size()) {
    const int64_t others = overflow_bytes_ - buffer.size();
    CheckLimit(PTERUN_LIMIT_MEMORY, others + bytes, "needs");
    // Doubling keeps a loop that adds a row in each turn linear.
    const int64_t room = GetLimit(PTERUN_LIMIT_MEMORY) - others;
    Buffer larger = Allocate(std::max(bytes, std::min(2 * buffer.size(), room)));
    if (kept > place.bytes) CopyBytes(larger.data(), buffer.data(), std::min(kept, buffer.size()));
    if (stream_ && buffer.data()) stream_->Wait();
    buffer = std::move(larger);
    overflow_bytes_ = others + buffer.size();
    peak_overflow_bytes_ = std::max(peak_overflow_bytes_, overflow_bytes_);
  }
  if (kept <= place.bytes) CopyBytes(buffer.data(), memory_.data() + place.offset, kept);
  return buffer.data();
}

void Arena::CopyBytes(std::byte* to, std::byte* from, int64_t count) const {
  if (!stream_) {
    std::copy_n(from, count, to);
    return;
  }
  stream_->Copy(DenseTensor(to, PTERUN_UINT8, Dims{count}),
                DenseTensor(from, PTERUN_UINT8, Dims{count}));
}

void Arena::FreeOverflows(int node) {
  while (!overflows_.empty() && overflows_.begin()->first.first < node) {
    if (stream_) stream_->Wait();
    overflow_bytes_ -= overflows_.begin()->second.size();
    overflows_.erase(overflows_.begin());
  }
}

void Arena::Review() {
  int64_t planned = 0, needed = 0;
  for (size_t block = 0; block < places_.size(); ++block) {
    planned += places_[block].bytes;
    needed += std::max(needs_[block].least, needs_[block].recent);
  }
  if (needed < planned / 2) PlanFor(&Need::recent);
  if (is_outgrown_) return;
  for (Need& need : needs_) need.recent = 0;
}

void Arena::Release() {
  for (Need& need : needs_) need.recent = 0;
  PlanFor(&Need::least);
}

void Arena::FreeMemory() {
  memory_ = {};
  peak_overflow_bytes_ = 0;
  is_ready_ = false;
}

Buffer Arena::Allocate(int64_t bytes) const {
  return Buffer(bytes, stream_ ? stream_->device().allocator() : nullptr);
}

}  // namespace pterun
