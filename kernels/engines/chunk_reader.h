#pragma once

#include "kernels/core/convert.h"
#include "runtime/support/strided_loop.h"

namespace pterun {

// Gives the elements of an input that broadcasts to a dense output, in the output's order.
class ChunkReader {
 public:
  static constexpr int64_t kChunkBytes = 4096;

  // One thread's, for one reader.
  struct Buffer {
    Buffer() {}  // Or its bytes would be filled with zeros.

    alignas(64) std::byte bytes[2 * kChunkBytes];
    bool holds_period = false;
  };

  ChunkReader() {}  // As above, for the loop.

  // Returns whether it can be read where it lies, and so in chunks of any size.
  bool Open(const Tensor& input, const Tensor& output);

  // Whether one copy at most serves for all its chunks.
  bool CopiesOnce() const { return !loop_ || period_ > 0; }

  // The output's positions from `begin` to `end`, which take at most kChunkBytes of the input.
  void* Read(int64_t begin, int64_t end, Buffer& buffer) const {
    return loop_ ? Gather(begin, end, buffer) : ElementAt(*input_, begin);
  }

 private:
  void* Gather(int64_t begin, int64_t end, Buffer& buffer) const;
  void* Copy(int64_t begin, int64_t end, std::byte* to) const;

  const Tensor* input_;
  std::optional<StridedLoop> loop_;
  int64_t period_;  // After which its elements repeat, if that is within a chunk. Otherwise 0.
};

}  // namespace pterun
