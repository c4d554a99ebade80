#include "runtime/backends/cuda/memory.h"

#include <algorithm>
#include <bit>

#include "runtime/support/error.h"

namespace pterun::cuda {
namespace {

constexpr size_t kMiB = 1 << 20;

// Past either of these, an allocation that misses the cache ends the quarantine.
constexpr size_t kBatchBlocks = 32;
constexpr size_t kBatchBytes = 64 * kMiB;
// Past either of these, so does dropping an output. That is the last resort: a garbage collector
// may drop one while the caller captures a graph, which waiting would spoil.
constexpr size_t kMostBlocks = 1024;
constexpr size_t kMostBytes = 256 * kMiB;

// Eight sizes to each power of two, so that outputs of changing shapes share blocks.
size_t SizeClass(size_t bytes) {
  const size_t step = std::max<size_t>(std::bit_floor(bytes) / 8, 512);
  return std::max(bytes, (bytes + step - 1) / step * step);
}

}  // namespace

void* Memory::Allocate(size_t bytes) {
  CUdeviceptr address = 0;
  CUresult result = driver_.cuMemAlloc(&address, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    EndQuarantine();
    TrimCache(0);
    result = driver_.cuMemAlloc(&address, bytes);
  }
  if (size_t free, total;
      result == CUDA_ERROR_OUT_OF_MEMORY && driver_.cuMemGetInfo(&free, &total) == CUDA_SUCCESS) {
    Throw(PTERUN_ERROR_LIMIT, "out of memory: GPU ", context_.index(), " has ", free / kMiB, " of ",
          total / kMiB, " MiB free, but ", (bytes - 1) / kMiB + 1, " MiB more are needed. ",
          kFreeMemory, " Fewer sessions, or a file with smaller bounds, need less.");
  }
  driver_.Check(result, "cuMemAlloc");
  return reinterpret_cast<void*>(address);
}

void Memory::Free(void* data) { driver_.cuMemFree(Address(data)); }

void* Memory::AllocateOutput(size_t bytes) {
  bytes = SizeClass(std::max<size_t>(bytes, 1));
  if (void* cached = TakeCached(bytes)) return cached;
  if (QuarantineExceeds(kBatchBlocks, kBatchBytes)) {
    EndQuarantine();
    void* const cached = TakeCached(bytes);
    TrimCache(kMostBytes);
    if (cached) return cached;
  }
  void* const data = Allocate(bytes);
  const std::lock_guard lock(blocks_mutex_);
  output_bytes_[data] = bytes;
  return data;
}

void Memory::FreeOutput(void* data) {
  {
    const std::lock_guard lock(blocks_mutex_);
    quarantine_.push_back({data, output_bytes_.at(data)});
    quarantine_bytes_ += quarantine_.back().bytes;
  }
  if (QuarantineExceeds(kMostBlocks, kMostBytes)) {
    EndQuarantine();
    TrimCache(kMostBytes);
  }
}

void Memory::BeginCapture() {
  const std::lock_guard lock(waiting_mutex_);
  ++captures_;
}

void Memory::EndCapture() { --captures_; }

void* Memory::TakeCached(size_t bytes) {
  const std::lock_guard lock(blocks_mutex_);
  const auto newest = std::find_if(cache_.rbegin(), cache_.rend(),
                                   [&](const Block& block) { return block.bytes == bytes; });
  if (newest == cache_.rend()) return nullptr;
  void* const data = newest->data;
  cache_.erase(std::next(newest).base());
  cache_bytes_ -= bytes;
  return data;
}

bool Memory::QuarantineExceeds(size_t blocks, size_t bytes) {
  const std::lock_guard lock(blocks_mutex_);
  return quarantine_.size() > blocks || quarantine_bytes_ > bytes;
}

// If the GPU cannot be waited for now, the blocks stay until the next try.
void Memory::EndQuarantine() {
  const std::lock_guard waiting(waiting_mutex_);
  std::unique_lock lock(blocks_mutex_);
  // Those that arrive during the wait may be used by work that it does not cover.
  const size_t count = quarantine_.size();
  lock.unlock();
  if (count == 0 || captures_ > 0 || driver_.cuCtxSynchronize() != CUDA_SUCCESS) return;
  lock.lock();
  for (size_t i = 0; i < count; ++i) {
    const Block block = quarantine_.front();
    cache_.push_back(block);
    quarantine_.pop_front();
    cache_bytes_ += block.bytes;
    quarantine_bytes_ -= block.bytes;
  }
}

void Memory::TrimCache(size_t kept_bytes) {
  for (;;) {
    std::unique_lock lock(blocks_mutex_);
    if (cache_bytes_ <= kept_bytes && cache_.size() <= kMostBlocks) return;
    const Block oldest = cache_.front();
    cache_.pop_front();
    cache_bytes_ -= oldest.bytes;
    output_bytes_.erase(oldest.data);
    lock.unlock();
    Free(oldest.data);
  }
}

}  // namespace pterun::cuda
