#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

namespace pterun {

inline constexpr int64_t kAlignment = 64;

// Uninitialized memory, aligned to kAlignment.
class Buffer {
 public:
  Buffer() = default;
  // Throws past the memory limit.
  explicit Buffer(int64_t size);

  std::byte* data() const { return data_.get(); }
  int64_t size() const { return data_ ? size_ : 0; }

  // Makes room for `size` bytes. The contents are lost if it has to grow.
  void Reserve(int64_t size);

  // Gives up the memory, which the caller must pass to Free().
  std::byte* Release() { return data_.release(); }
  static void Free(void* data);

 private:
  struct Deleter {
    void operator()(std::byte* data) const { Free(data); }
  };
  std::unique_ptr<std::byte, Deleter> data_;
  int64_t size_ = 0;
};

// The bytes behind constant tensors: owned, or borrowed from a program while a method loads.
class Storage {
 public:
  using ByteSpan = std::span<const std::byte>;

  explicit Storage(Buffer buffer);
  // `on_unused` is called once the borrowed bytes are no longer needed.
  Storage(ByteSpan borrowed, std::function<void(ByteSpan)> on_unused);
  Storage(const Storage&) = delete;
  ~Storage();

  ByteSpan bytes() const { return bytes_; }

  // Replaces borrowed bytes with a copy.
  void Own();

 private:
  Buffer owned_;
  ByteSpan bytes_;
  std::function<void(ByteSpan)> on_unused_;
};

// The elements of a mutable buffer.
class StateMemory : public Buffer {
 public:
  // It starts as `initial`, or as zeros if that is null.
  StateMemory(int64_t size, std::shared_ptr<Storage> initial);

  void Reset();

 private:
  std::shared_ptr<Storage> initial_;
};

}  // namespace pterun
