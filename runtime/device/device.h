#pragma once

#include <string>
#include <string_view>

#include "pterun/device.h"
#include "runtime/graph/storage.h"

namespace pterun {

// Thread-safe, like the other registries.
void RegisterDevice(const pterun_device& declaration);

// One opened device, such as "cpu" or "name:1". A small value, which threads may share.
class Device final : public Allocator {
 public:
  // Throws if no device has the name, or the device refuses the index.
  static Device Open(std::string_view name_and_index);

  const pterun_device& table() const { return *table_; }
  void* context() const { return context_; }
  int32_t index() const { return index_; }

  // Whether its memory is not the host's, and so its work goes on streams.
  bool has_own_memory() const { return table_->allocate; }
  // For Buffer. This object must outlive the memory.
  const Allocator* allocator() const { return has_own_memory() ? this : nullptr; }

  bool can_record() const { return table_->replay; }

  // Throws unless callers can pass and get tensors in its memory.
  void RequireSharedTensors() const;
  std::byte* AllocateOutput(int64_t size) const;
  void FreeOutput(std::byte* data) const;

  // Drivers do not survive fork(), so a child must leave such a device alone, even to free memory.
  bool IsInherited() const;
  void RefuseIfInherited() const;

 private:
  Device(const pterun_device* table, int32_t index);

  std::byte* Allocate(int64_t size) const override;
  void Free(std::byte* data) const override;

  const pterun_device* table_;
  void* context_;
  int32_t index_;
  uint32_t opened_at_depth_;
};

}  // namespace pterun
