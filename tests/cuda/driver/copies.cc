// The driver's functions for memory. A copy returns as early as NVIDIA's "API synchronization
// behavior" allows, and is done as late.

#include <algorithm>
#include <cstring>

#include "tests/cuda/driver/api.h"

using namespace test_driver;

namespace {

void* At(uintptr_t address) { return reinterpret_cast<void*>(address); }

void RequireDeviceMemory(uintptr_t address, size_t bytes) {
  const Allocation* allocation = FindAllocation(address);
  Require(!bytes || (allocation && allocation->Holds(address, bytes) &&
                     (allocation->device == Current().device || allocation->device == kPinned)),
          "the range is not within an allocation of the current device");
}

void RequireHostMemory(const void* data, size_t bytes) {
  if (!bytes || (data && !IsInArena(uintptr_t(data)))) return;
  const Allocation* allocation = FindAllocation(uintptr_t(data));
  Require(allocation && allocation->device == kPinned && allocation->Holds(uintptr_t(data), bytes),
          "the range is not the host's");
}

Task Copy(uintptr_t to, uintptr_t from, size_t bytes) {
  Require(to + bytes <= from || from + bytes <= to, "the ranges overlap");
  return {[=] { std::copy_n(static_cast<char*>(At(from)), bytes, static_cast<char*>(At(to))); },
          {to, from}};
}

Task Upload(CUdeviceptr to, const void* from, size_t bytes) {
  RequireDeviceMemory(to, bytes);
  RequireHostMemory(from, bytes);
  Counter("uploaded_bytes") += bytes;
  return Copy(to, uintptr_t(from), bytes);
}

Task Download(void* to, CUdeviceptr from, size_t bytes) {
  RequireHostMemory(to, bytes);
  RequireDeviceMemory(from, bytes);
  Counter("downloaded_bytes") += bytes;
  return Copy(uintptr_t(to), from, bytes);
}

// A real driver waits for more than the work that uses it, but does not promise to.
void FreeWhenUnused(uintptr_t address, int device) {
  RequireSafeFromCaptures();
  const Allocation* found = FindAllocation(address);
  Require(found && found->begin == address && found->device == device,
          "that is no allocation of this kind and context");
  const Allocation allocation = *found;
  const auto uses_it = [&](const Task& task) {
    return std::ranges::any_of(task.addresses, [&](uintptr_t at) { return allocation.Holds(at); });
  };
  for (const auto& stream : Current().streams) {
    if (std::ranges::none_of(stream->pending, uses_it)) continue;
    ++Counter("frees_in_use");
    Finish(stream->End());
  }
  Counter(device == kPinned ? "pinned_bytes" : "live_bytes") -= allocation.bytes;
  if (device != kPinned) Current().live_bytes -= allocation.bytes;
  Free(allocation);
}

size_t FreeBytes() { return std::max<int64_t>(0, settings.memory_limit - Current().live_bytes); }

}  // namespace

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return Call(__func__, Needs::kContext, [&] {
    *free = FreeBytes();
    *total = settings.memory_limit;
  });
}

CUresult cuMemAlloc(CUdeviceptr* data, size_t bytes) {
  return Call(__func__, Needs::kContext, [&] {
    RequireSafeFromCaptures();
    Require(bytes > 0, "it cannot allocate 0 bytes");
    *data = bytes <= FreeBytes() ? Allocate(bytes, Current().device) : 0;
    if (!*data) throw CUDA_ERROR_OUT_OF_MEMORY;
    Current().live_bytes += bytes;
    Counter("live_bytes") += bytes;
  });
}

CUresult cuMemFree(CUdeviceptr data) {
  return Call(__func__, Needs::kContext, [&] { FreeWhenUnused(data, Current().device); });
}

CUresult cuMemHostAlloc(void** data, size_t bytes, unsigned) {
  return Call(__func__, Needs::kContext, [&] {
    RequireSafeFromCaptures();
    Require(bytes > 0, "it cannot allocate 0 bytes");
    *data = At(Allocate(bytes, kPinned));
    if (!*data) throw CUDA_ERROR_OUT_OF_MEMORY;
    Counter("pinned_bytes") += bytes;
  });
}

CUresult cuMemFreeHost(void* data) {
  return Call(__func__, Needs::kContext, [&] { FreeWhenUnused(uintptr_t(data), kPinned); });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* data, unsigned flags) {
  return Call(__func__, Needs::kContext, [&] {
    const Allocation* allocation = FindAllocation(uintptr_t(data));
    Require(!flags && allocation && allocation->device == kPinned, "that is not pinned memory");
    *address = uintptr_t(data);
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return Call(__func__, Needs::kContext, [&] { Enqueue(stream, Upload(to, from, bytes)); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return Call(__func__, Needs::kContext, [&] { Enqueue(stream, Download(to, from, bytes)); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return Call(__func__, Needs::kContext, [&] {
    RequireDeviceMemory(to, bytes);
    RequireDeviceMemory(from, bytes);
    Enqueue(stream, Copy(to, from, bytes));
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  return Call(__func__, Needs::kContext, [&] {
    RequireDeviceMemory(to, bytes);
    Enqueue(stream, {[=] { std::fill_n(static_cast<uint8_t*>(At(to)), bytes, value); }, {to}});
  });
}

// From pageable memory it returns once the bytes are staged, which is before they have arrived.
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return Call(__func__, Needs::kContext, [&] {
    RequireSafeFromCaptures();
    Task upload = Upload(to, from, bytes);
    if (IsInArena(uintptr_t(from))) {
      Enqueue(CU_STREAM_LEGACY, upload);
      return Synchronize(CU_STREAM_LEGACY);
    }
    Synchronize(CU_STREAM_LEGACY);
    const std::string staged(static_cast<const char*>(from), bytes);
    upload.run = [=] { staged.copy(static_cast<char*>(At(to)), bytes); };
    Enqueue(CU_STREAM_LEGACY, upload);
  });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return Call(__func__, Needs::kContext, [&] {
    RequireSafeFromCaptures();
    Enqueue(CU_STREAM_LEGACY, Download(to, from, bytes));
    Synchronize(CU_STREAM_LEGACY);
  });
}
