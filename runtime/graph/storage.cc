#include "runtime/graph/storage.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>
#include <utility>

#include "runtime/graph/limits.h"
#include "runtime/support/error.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif
#ifdef __linux__
#include <sys/mman.h>
#endif

namespace pterun {
namespace {

constinit std::atomic<int64_t> freed_bytes = 0;  // Since the heap was last trimmed.

void* AllocateOnHost(int64_t size) {
#ifdef __linux__
  // Streaming through small pages falls well short of the memory's bandwidth, most of all in a
  // virtual machine. Only whole huge pages are asked for, so a buffer that is filled grows no
  // larger.
  constexpr int64_t kHugePage = 2 << 20;
  void* data;
  if (posix_memalign(&data, size < kHugePage ? kAlignment : kHugePage, std::max<int64_t>(size, 1)))
    return nullptr;
  if (size >= kHugePage) madvise(data, size - size % kHugePage, MADV_HUGEPAGE);
  return data;
#else
  return operator new(size, std::align_val_t{kAlignment}, std::nothrow);
#endif
}

}  // namespace

Buffer::Buffer(int64_t size, const Allocator* allocator) : data_(nullptr, {allocator, size}) {
  CheckLimit(PTERUN_LIMIT_MEMORY, size, "needs");
  void* const data = allocator ? allocator->Allocate(size) : AllocateOnHost(size);
  if (!data) Throw(PTERUN_ERROR_LIMIT, "needs ", size, " bytes, but is ", kOutOfMemory);
  data_.reset(static_cast<std::byte*>(data));
}

void Buffer::Free(void* data) {
#ifdef __linux__
  std::free(data);
#else
  operator delete(data, std::align_val_t{kAlignment});
#endif
}

void Buffer::Deleter::operator()(std::byte* data) const {
  if (allocator) return allocator->Free(data);
  Free(data);
  freed_bytes.fetch_add(size, std::memory_order_relaxed);
}

void ReturnFreedMemoryIfMuch() {
  if (freed_bytes < 1 << 20) return;
  freed_bytes = 0;
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

Storage::Storage(Buffer buffer) : owned_(std::move(buffer)), bytes_(owned_.data(), owned_.size()) {}

Storage::Storage(ByteSpan bytes, std::shared_ptr<const void> owner)
    : owner_(std::move(owner)), bytes_(bytes) {}

Storage::Storage(ByteSpan borrowed, std::function<void(ByteSpan)> on_unused)
    : bytes_(borrowed), on_unused_(std::move(on_unused)) {}

Storage::~Storage() {
  if (on_unused_) on_unused_(bytes_);
}

void Storage::Own() {
  if (!on_unused_) return;
  owned_ = Buffer(std::ssize(bytes_));
  // Piece by piece, so that a large table is never resident twice.
  constexpr size_t kPiece = 4 << 20;
  for (size_t done = 0; done < bytes_.size(); done += kPiece) {
    const ByteSpan piece = bytes_.subspan(done, std::min(kPiece, bytes_.size() - done));
    std::ranges::copy(piece, owned_.data() + done);
    on_unused_(piece);
  }
  on_unused_ = nullptr;
  bytes_ = {owned_.data(), bytes_.size()};
}

}  // namespace pterun
