#include "tests/cuda/driver/memory.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

#include "tests/cuda/driver/accesses.h"

namespace test_driver {
namespace {

// The devices have the first half of the arena.
constexpr size_t kHalf = kArenaBytes / 2;
constexpr size_t kGap = 16 * kPageBytes;
// More than this is neither filled with junk nor kept once it is freed.
constexpr size_t kLarge = 16 << 20;

// Never destroyed: other libraries free memory as the process ends.
auto& allocations = *new std::map<uintptr_t, Allocation>;
size_t bytes_ever_used = kGap;  // Of the first half.
int access_depth;

void* At(uintptr_t address) { return reinterpret_cast<void*>(address); }
size_t WholePages(size_t bytes) { return (bytes + kPageBytes - 1) / kPageBytes * kPageBytes; }

void Protect(int protection) {
  if (arena && mprotect(At(arena), bytes_ever_used, protection)) std::abort();
}

void Mark(const Allocation& allocation, bool is_usable) {
  for (size_t offset = 0; offset < allocation.bytes; offset += kPageBytes) {
    for (int device = 0; device < kMaxDevices; ++device) {
      if (allocation.device != device && allocation.device != kPinned) continue;
      usable_bytes[(allocation.begin + offset - arena) / kPageBytes][device] =
          is_usable ? std::min(kPageBytes, allocation.bytes - offset) : 0;
    }
  }
}

[[gnu::constructor]] void ReserveArena() {
  arena = Reserve(kArenaBytes, PROT_NONE);
  if (mprotect(At(arena + kHalf), kHalf, PROT_READ | PROT_WRITE)) std::abort();
  usable_bytes = static_cast<decltype(usable_bytes)>(
      At(Reserve(kArenaBytes / kPageBytes * sizeof(*usable_bytes), PROT_READ | PROT_WRITE)));
}

}  // namespace

uintptr_t Reserve(size_t bytes, int protection) {
  void* at = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (at == MAP_FAILED) std::abort();
  madvise(at, bytes, MADV_NOHUGEPAGE);
  return uintptr_t(at);
}

void Unpoison(const void* at, size_t bytes) { ASAN_UNPOISON_MEMORY_REGION(at, bytes); }

uintptr_t Allocate(size_t bytes, int device) {
  if (bytes > kHalf) return 0;
  const uintptr_t first = arena + (device == kPinned ? kHalf : 0);
  const size_t room = WholePages(bytes) + kGap;
  uintptr_t begin = first + kGap;
  for (auto next = allocations.lower_bound(first);
       next != allocations.end() && next->first < begin + room; ++next) {
    begin = next->first + WholePages(next->second.bytes) + kGap;
  }
  if (begin + room > first + kHalf) return 0;

  if (device != kPinned) bytes_ever_used = std::max(bytes_ever_used, begin + room - arena);
  Mark(allocations[begin] = {begin, bytes, device}, true);
  ASAN_POISON_MEMORY_REGION(At(begin - kGap), kGap + room);
  Unpoison(At(begin), bytes);
  const DeviceAccess access;
  std::memset(At(begin), kJunk, std::min(bytes, kLarge));
  return begin;
}

void Free(Allocation allocation) {
  Mark(allocation, false);
  ASAN_POISON_MEMORY_REGION(At(allocation.begin), WholePages(allocation.bytes));
  if (allocation.bytes > kLarge) madvise(At(allocation.begin), allocation.bytes, MADV_DONTNEED);
  allocations.erase(allocation.begin);
}

const Allocation* FindAllocation(uintptr_t address) {
  auto next = allocations.upper_bound(address);
  if (next == allocations.begin()) return nullptr;
  return (--next)->second.Holds(address) ? &next->second : nullptr;
}

std::string DescribeAddress(uintptr_t address) {
  auto near = allocations.upper_bound(address + kGap / 2);
  if (near == allocations.begin()) return "outside any allocation";
  const auto [begin, bytes, device] = (--near)->second;
  char text[100];
  std::snprintf(text, sizeof(text), "at offset %ld of an allocation of %zu bytes on device %d",
                long(address - begin), bytes, device);
  return text;
}

DeviceAccess::DeviceAccess() {
  if (access_depth++ == 0) Protect(PROT_READ | PROT_WRITE);
}

DeviceAccess::~DeviceAccess() {
  if (--access_depth == 0) Protect(PROT_NONE);
}

}  // namespace test_driver
