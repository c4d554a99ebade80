#include "runtime/graph/storage.h"

#include <algorithm>
#include <atomic>
#include <new>
#include <utility>

#include "runtime/graph/limits.h"
#include "runtime/support/error.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace pterun {
namespace {

constinit std::atomic<int64_t> freed_bytes = 0;  // Since the heap was last trimmed.

}  // namespace

Buffer::Buffer(int64_t size, const Allocator* allocator) : data_(nullptr, {allocator, size}) {
  CheckLimit(PTERUN_LIMIT_MEMORY, size, "needs");
  void* const data = allocator ? allocator->Allocate(size)
                               : operator new(size, std::align_val_t{kAlignment}, std::nothrow);
  if (!data) Throw(PTERUN_ERROR_LIMIT, "needs ", size, " bytes, but is ", kOutOfMemory);
  data_.reset(static_cast<std::byte*>(data));
}

void Buffer::Free(void* data) { operator delete(data, std::align_val_t{kAlignment}); }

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
