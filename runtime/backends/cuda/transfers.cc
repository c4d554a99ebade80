#include "runtime/backends/cuda/transfers.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/backends/cuda/memory.h"

namespace pterun::cuda {
namespace {

// Pinning is slow and takes memory from the whole machine, so the buffer grows only with use.
constexpr size_t kSmallestBuffer = 256 << 10;
constexpr size_t kLargestBuffer = 4 << 20;
constexpr size_t kAlignment = 256;

}  // namespace

Transfers::~Transfers() {
  if (buffer_) driver_.cuMemFreeHost(buffer_);
}

void Transfers::Upload(void* to, const void* from, size_t bytes) {
  void* const staged = Stage(bytes);
  if (staged) std::memcpy(staged, from, bytes);
  PTERUN_CHECKED(driver_, cuMemcpyHtoDAsync, Address(to), staged ? staged : from, bytes, stream_);
  if (!staged) Finish();
}

void Transfers::Download(void* to, const void* from, size_t bytes) {
  void* const staged = Stage(bytes);
  // Or an earlier download to the same place would arrive later.
  if (!staged && !deliveries_.empty()) Finish();
  PTERUN_CHECKED(driver_, cuMemcpyDtoHAsync, staged ? staged : to, Address(from), bytes, stream_);
  if (staged) deliveries_.push_back({to, staged, bytes});
}

void Transfers::Finish() {
  const CUresult result = driver_.cuStreamSynchronize(stream_);
  if (result == CUDA_SUCCESS) {
    for (const auto& [to, staged, bytes] : deliveries_) std::memcpy(to, staged, bytes);
  }
  deliveries_.clear();
  used_ = 0;
  driver_.Check(result, "cuStreamSynchronize");
}

void* Transfers::Stage(size_t bytes) {
  if (bytes > kLargestBuffer) return nullptr;
  bytes = (bytes + kAlignment - 1) / kAlignment * kAlignment;
  if (used_ + bytes > capacity_) {
    const size_t wanted = std::clamp(std::bit_ceil(used_ + bytes), kSmallestBuffer, kLargestBuffer);
    if (used_ > 0) Finish();
    if (void* larger;
        wanted > capacity_ && driver_.cuMemHostAlloc(&larger, wanted, 0) == CUDA_SUCCESS) {
      if (buffer_) driver_.cuMemFreeHost(buffer_);
      buffer_ = larger;
      capacity_ = wanted;
    }
    if (bytes > capacity_) return nullptr;
  }
  void* const room = static_cast<char*>(buffer_) + used_;
  used_ += bytes;
  return room;
}

}  // namespace pterun::cuda
