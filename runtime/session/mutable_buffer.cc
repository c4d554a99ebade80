#include "runtime/session/mutable_buffer.h"

#include <mutex>
#include <utility>

#include "runtime/device/stream.h"

namespace pterun {
namespace {

// A holder from before a fork is a thread that this process does not have.
uint64_t HolderFor(BufferLease::Purpose purpose) {
  return uint64_t{ForkDepth()} * 2 + (purpose == BufferLease::Purpose::kCall);
}

}  // namespace

MutableBuffer::MutableBuffer(const Device& device, int64_t bytes, std::shared_ptr<Storage> initial)
    : device_(device), memory_(bytes, device_.allocator()), initial_(std::move(initial)) {}

void MutableBuffer::ResetIfDue() {
  if (!is_reset_due_) return;
  Stream stream(device_);
  if (initial_) {
    stream.Upload(data(), initial_->bytes().data(), bytes());
  } else {
    stream.Zero(data(), bytes());
  }
  stream.Wait();
  is_half_updated_ = false;
  is_reset_due_ = false;
}

std::shared_ptr<MutableBuffer> MutableBuffer::Copy() const {
  auto copy = std::make_shared<MutableBuffer>(device_, bytes(), initial_);
  Stream stream(device_);
  stream.Copy(DenseTensor(copy->data(), PTERUN_UINT8, Dims{bytes()}),
              DenseTensor(data(), PTERUN_UINT8, Dims{bytes()}));
  stream.Wait();
  copy->is_reset_due_ = false;
  return copy;
}

BufferLease::BufferLease(const MutableBuffers& buffers, BriefMutex& session_mutex, Purpose purpose)
    : buffers_(buffers) {
  for (int64_t attempt = 0; !is_held();) {
    std::atomic<uint64_t>& holder = buffers[held_]->holder_;
    uint64_t other = holder.load(std::memory_order_relaxed);
    if (other == HolderFor(Purpose::kCall)) {
      Release();
      return;
    }
    if (other == HolderFor(Purpose::kUpkeep)) {
      Release();  // Two that each kept some would wait for each other.
      BackOff(attempt++);
    } else if (holder.compare_exchange_weak(other, HolderFor(purpose), std::memory_order_acquire)) {
      ++held_;
    }
  }
  if (buffers.empty()) return;
  const std::lock_guard lock(session_mutex);
  for (const auto& buffer : buffers) {
    buffer->is_reset_due_ |= std::exchange(buffer->is_reset_asked_, false);
  }
}

void BufferLease::Release() {
  while (held_ > 0) buffers_[--held_]->holder_.store(0, std::memory_order_release);
}

void BufferLease::Refresh() {
  for (size_t i = 0; i < held_; ++i) buffers_[i]->ResetIfDue();
}

void BufferLease::RequireUsable() {
  if (!is_held()) {
    Throw(PTERUN_ERROR_STATE,
          "another call is using its mutable buffers; give each thread or conversation a session "
          "of its own, from program.session() or pterun_session_new()");
  }
  Refresh();
  for (const auto& buffer : buffers_) {
    if (!buffer->is_half_updated_) continue;
    Throw(PTERUN_ERROR_STATE,
          "its mutable buffers are half updated, since a call failed, was cancelled or was cut off "
          "by a fork; call reset() first");
  }
}

void BufferLease::MarkHalfUpdated(bool is_half_updated) {
  for (const auto& buffer : buffers_) buffer->is_half_updated_ = is_half_updated;
}

}  // namespace pterun
