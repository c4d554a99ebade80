#include "runtime/graph/storage.h"

#include <algorithm>
#include <new>
#include <utility>

#include "runtime/graph/limits.h"
#include "runtime/support/error.h"

namespace pterun {

Buffer::Buffer(int64_t size) : size_(size) {
  CheckLimit(PTERUN_LIMIT_MEMORY, size, "needs");
  void* data = operator new(size, std::align_val_t{kAlignment}, std::nothrow);
  if (!data) Throw(PTERUN_ERROR_LIMIT, "needs ", size, " bytes, but is ", kOutOfMemory);
  data_.reset(static_cast<std::byte*>(data));
}

void Buffer::Reserve(int64_t size) {
  if (data_ && size <= size_) return;
  data_.reset();
  *this = Buffer(size);
}

void Buffer::Free(void* data) { operator delete(data, std::align_val_t{kAlignment}); }

Storage::Storage(Buffer buffer) : owned_(std::move(buffer)), bytes_(owned_.data(), owned_.size()) {}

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

StateMemory::StateMemory(int64_t size, std::shared_ptr<Storage> initial) : Buffer(size) {
  // A cache is often stored as zeros, which need no second copy.
  if (initial && std::ranges::count(initial->bytes(), std::byte{}) < size) {
    initial_ = std::move(initial);
    initial_->Own();
  }
  Reset();
}

void StateMemory::Reset() {
  if (initial_) {
    std::ranges::copy(initial_->bytes(), data());
  } else {
    std::fill_n(data(), size(), std::byte{});
  }
}

}  // namespace pterun
