#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

namespace pterun {

inline constexpr int64_t kAlignment = 64;

using ByteSpan = std::span<const std::byte>;

// Memory that is not the host's.
class Allocator {
 public:
  virtual std::byte* Allocate(int64_t size) const = 0;
  virtual void Free(std::byte* data) const = 0;

 protected:
  ~Allocator() = default;
};

// Uninitialized memory, aligned to kAlignment.
class Buffer {
 public:
  Buffer() = default;
  // On the host if there is no allocator. Throws past the memory limit.
  explicit Buffer(int64_t size, const Allocator* allocator = nullptr);

  std::byte* data() const { return data_.get(); }
  int64_t size() const { return data_ ? data_.get_deleter().size : 0; }

  // Gives up the host's memory, which the caller must pass to Free().
  std::byte* Release() { return data_.release(); }
  static void Free(void* data);

 private:
  struct Deleter {
    const Allocator* allocator;
    int64_t size;
    void operator()(std::byte* data) const;
  };
  std::unique_ptr<std::byte, Deleter> data_;
};

// Gives the system the freed parts of the heap, which glibc keeps resident if they lie between
// parts in use. That takes time, so it does nothing until Buffers of 1 MiB in all have been freed.
void ReturnFreedMemoryIfMuch();

// Stands for some bytes: a hash of them, or of how they were made.
using Digest = std::array<uint64_t, 2>;

// The bytes behind constant tensors. It never changes once its method has loaded.
class Storage {
 public:
  explicit Storage(Buffer buffer);
  // Bytes that last as long as `owner`.
  Storage(ByteSpan bytes, std::shared_ptr<const void> owner);
  // Borrowed from a program while a method loads. `on_unused` is called once they are not needed.
  Storage(ByteSpan borrowed, std::function<void(ByteSpan)> on_unused);
  Storage(const Storage&) = delete;
  ~Storage();

  ByteSpan bytes() const { return bytes_; }

  // Replaces borrowed bytes with a copy.
  void Own();

  // For WeightLoader.
  std::optional<Digest> digest;
  bool is_worth_caching = false;

 private:
  Buffer owned_;
  std::shared_ptr<const void> owner_;
  ByteSpan bytes_;
  std::function<void(ByteSpan)> on_unused_;
};

}  // namespace pterun
