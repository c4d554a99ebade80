// The devices' memory and pinned memory, both in one range of addresses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace test_driver {

inline constexpr int kMaxDevices = 2;
inline constexpr int kPinned = -1;  // In place of a device.

struct Allocation {
  uintptr_t begin;
  size_t bytes;
  int device;

  bool Holds(uintptr_t address, size_t count = 1) const {
    return address - begin < bytes && count <= bytes - (address - begin);
  }
};

// It holds junk, and has a gap on either side. Gives 0 if there is no room.
uintptr_t Allocate(size_t bytes, int device);
void Free(Allocation allocation);
// Null if no allocation holds the address.
const Allocation* FindAllocation(uintptr_t address);
std::string DescribeAddress(uintptr_t address);

// The devices' memory can be touched only while one of these lives.
class DeviceAccess {
 public:
  DeviceAccess();
  ~DeviceAccess();
};

// Addresses that cost nothing until they are touched.
uintptr_t Reserve(size_t bytes, int protection);
// For ASan, if it is there.
void Unpoison(const void* at, size_t bytes);

inline constexpr size_t kPageBytes = 4096;
inline constexpr size_t kArenaBytes = size_t{32} << 30;
inline uintptr_t arena;
// For each page of the arena, how many of its first bytes each device may touch.
inline uint16_t (*usable_bytes)[kMaxDevices];

inline bool IsInArena(uintptr_t address) { return address - arena < kArenaBytes; }

inline bool IsAllocated(uintptr_t address, int device) {
  return IsInArena(address) &&
         address % kPageBytes < usable_bytes[(address - arena) / kPageBytes][device];
}

}  // namespace test_driver
