#include "runtime/device/stream.h"

#include <cstring>

#include "runtime/device/host_copy.h"

namespace pterun {

Stream::Stream(const Device& device) : device_(device), table_(device.table()) {
  device.RefuseIfInherited();
  if (table_.new_stream) Check(table_.new_stream(device.context(), &handle_));
}

Stream::~Stream() {
  if (!table_.free_stream || device_.IsInherited()) return;
  WaitIgnoringErrors();
  table_.free_stream(handle_);
}

void Stream::Upload(void* to, const void* from, int64_t bytes) {
  if (bytes == 0) return;
  if (table_.upload) return Check(table_.upload(handle_, to, from, bytes));
  std::memcpy(to, from, bytes);
}

void Stream::Download(void* to, const void* from, int64_t bytes) {
  if (bytes == 0) return;
  if (table_.download) return Check(table_.download(handle_, to, from, bytes));
  std::memcpy(to, from, bytes);
}

void Stream::Copy(const Tensor& to, const Tensor& from) {
  if (!table_.copy) return CopyTensor(to, from);
  if (Numel(to) > 0) Check(table_.copy(handle_, &to, &from));
}

void Stream::Zero(void* data, int64_t bytes) {
  if (bytes == 0) return;
  if (table_.zero) return Check(table_.zero(handle_, data, bytes));
  std::memset(data, 0, bytes);
}

void* Stream::EndRecording() {
  void* recording = nullptr;
  Check(table_.end_recording(handle_, &recording));
  return recording;
}

void Stream::FreeRecording(void* recording) noexcept {
  if (recording && !device_.IsInherited()) table_.free_recording(device_.context(), recording);
}

void Stream::Wait() {
  if (table_.wait) Check(table_.wait(handle_));
}

void Stream::WaitIgnoringErrors() noexcept {
  if (table_.wait) pterun_error_free(table_.wait(handle_));
}

}  // namespace pterun
