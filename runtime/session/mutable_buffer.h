#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "runtime/device/device.h"
#include "runtime/process/fork.h"

namespace pterun {

// The elements of a mutable buffer, in one session. They are touched only under a BufferLease.
class MutableBuffer {
 public:
  // Its first lease gives it its first contents.
  MutableBuffer(const Device& device, int64_t bytes, std::shared_ptr<Storage> initial);

  std::byte* data() const { return memory_.data(); }
  int64_t bytes() const { return memory_.size(); }

  // Its next lease gives it its first contents. Any thread may ask, at any time, under the
  // session's mutex. That keeps a call from seeing some buffers reset and others not.
  void AskForReset() { is_reset_asked_ = true; }

  // A buffer that holds the same. The caller has a lease.
  std::shared_ptr<MutableBuffer> Copy() const;

 private:
  friend class BufferLease;
  void ResetIfDue();

  const Device device_;
  const Buffer memory_;
  const std::shared_ptr<Storage> initial_;  // Null for zeros.

  std::atomic<uint64_t> holder_ = 0;  // See BufferLease.
  bool is_reset_asked_ = false;
  bool is_reset_due_ = true;  // A lease has seen the request.
  // From a call's first write until its success. So it stays set if the call fails or is cancelled,
  // and in the child of a fork during the call.
  bool is_half_updated_ = false;
};

using MutableBuffers = std::vector<std::shared_ptr<MutableBuffer>>;

// The sole use of some buffers. It waits for a reset or a copy that has them, but never for a call.
class BufferLease {
 public:
  enum class Purpose { kCall, kUpkeep };

  // The buffers must outlive it.
  BufferLease(const MutableBuffers& buffers, BriefMutex& session_mutex, Purpose purpose);
  BufferLease(const BufferLease&) = delete;
  ~BufferLease() { Release(); }

  // False if a call has any of them.
  bool is_held() const { return held_ == buffers_.size(); }

  // Does the resets that were asked for.
  void Refresh();
  // The same, but throws unless it is held and the contents can be trusted.
  void RequireUsable();

  void MarkHalfUpdated(bool is_half_updated);

 private:
  void Release();

  const MutableBuffers& buffers_;
  size_t held_ = 0;
};

}  // namespace pterun
