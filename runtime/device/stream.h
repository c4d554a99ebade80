#pragma once

#include "runtime/device/device.h"
#include "runtime/support/tensor.h"

namespace pterun {

// A device's queue of work, for one thread at a time. pterun/device.h has the contracts. A device
// in the host's memory does each thing at once.
class Stream {
 public:
  // The device must outlive it.
  explicit Stream(const Device& device);
  Stream(const Stream&) = delete;
  ~Stream();

  const Device& device() const { return device_; }
  void* handle() const { return handle_; }

  void Upload(void* to, const void* from, int64_t bytes);
  void Download(void* to, const void* from, int64_t bytes);
  void Copy(const Tensor& to, const Tensor& from);
  void Zero(void* data, int64_t bytes);

  // For a device that has them.
  void Follow(void* callers_stream) { Check(table_.follow(handle_, callers_stream)); }
  void BeginRecording() { Check(table_.begin_recording(handle_)); }
  void* EndRecording();
  void Replay(void* recording) { Check(table_.replay(handle_, recording)); }
  // Does nothing for null.
  void FreeRecording(void* recording) noexcept;

  void Wait();
  // For when another error is on its way to the caller.
  void WaitIgnoringErrors() noexcept;

 private:
  const Device& device_;
  const pterun_device& table_;
  void* handle_ = nullptr;
};

}  // namespace pterun
