#include "runtime/backends/cuda/device/elements.cuh"
#include "runtime/backends/cuda/device/indexing.h"
#include "runtime/backends/cuda/device/threads.cuh"

namespace pterun::cuda {
namespace indexing {

// How many bytes the indices at these offsets add to an address. Negative if one is out of range.
__device__ __forceinline__ int64_t Distance(const Indices& indices, const Layout::Offsets& at) {
  int64_t distance = 0;
  bool is_inside = true;
#pragma unroll
  for (int i = 0; i < kMaxIndices; ++i) {
    if (i >= indices.count) continue;
    const Index& index = indices.of[i];
    int64_t position = LoadIndex(index.data, index.dtype, at.of[kFirstIndex + i]);
    if (indices.wraps && position < 0 && position >= -index.size) position += index.size;
    if (CheckIndex(position, index.size, indices.fault)) {
      distance += position * index.stride;
    } else {
      is_inside = false;
    }
  }
  return is_inside ? distance : -1;
}

__device__ __forceinline__ Bits Sum(Bits a, Bits b, pterun_dtype dtype) {
  if (dtype == PTERUN_FLOAT64) return BitCast<Bits>(BitCast<double>(a) + BitCast<double>(b));
  if (HoldsFloats(dtype)) return EncodeFloat(DecodeFloat(a, dtype) + DecodeFloat(b, dtype), dtype);
  return dtype == PTERUN_BOOL ? Bits{(a | b) != 0} : a + b;
}

__device__ __forceinline__ void ScatterOne(const ScatterArguments& p, Layout::Offsets line,
                                           int64_t entry_index) {
  const Layout::Offsets entry = p.entries.Locate(entry_index);
#pragma unroll
  for (int i = kFirstIndex; i < kFirstIndex + kMaxIndices; ++i) line.of[i] += entry.of[i];
  const int64_t distance = Distance(p.indices, line);
  if (distance < 0) return;
  const void* const from = static_cast<const uint8_t*>(p.from) + entry.of[0] * p.element_bytes;
  void* const to = static_cast<uint8_t*>(p.to) + distance;
  if (!p.accumulates) return CopyWord(to, line.of[1], from, line.of[0], p.bytes);
  StoreBits(to, p.bytes, line.of[1],
            Sum(LoadBits(to, p.bytes, line.of[1]), LoadBits(from, p.bytes, line.of[0]), p.dtype));
}

// The worse is the larger.
inline constexpr int kAscending = 0, kUnordered = 1, kOutOfRange = 2;

}  // namespace indexing

PTERUN_KERNEL(Gather) {
  for (int64_t i = ThreadInGrid(); i < p.layout.count; i += ThreadsInGrid()) {
    const auto at = p.layout.Locate(i);
    const int64_t distance = Distance(p.indices, at);
    if (distance < 0) {
      FillWord(p.to, at.of[0], p.bytes);
    } else {
      CopyWord(p.to, at.of[0], static_cast<const uint8_t*>(p.from) + distance, at.of[1], p.bytes);
    }
  }
}

PTERUN_KERNEL(Scatter) {
  using namespace indexing;
  // Each block reads all the indices for itself, which for a KV cache costs less than a launch.
  __shared__ int order;
  if (threadIdx.x == 0) order = p.shares_indices ? kAscending : kUnordered;
  __syncthreads();
  for (int64_t entry = threadIdx.x; p.shares_indices && entry < p.entries.count;
       entry += blockDim.x) {
    int64_t previous = -1, own = -1;
#pragma unroll 1
    for (int64_t i = entry > 0 ? entry - 1 : 0; i <= entry; ++i) {
      previous = own;
      own = Distance(p.indices, p.entries.Locate(i));
    }
    if (own <= previous) atomicMax(&order, own < 0 ? kOutOfRange : kUnordered);
  }
  __syncthreads();
  if (order == kOutOfRange) return;

  // A thread takes one value, or else a whole line.
  const int64_t entries_each = order == kAscending ? 1 : p.entries.count;
  const int64_t tasks = order == kAscending ? p.lines.count * p.entries.count : p.lines.count;
  for (int64_t task = ThreadInGrid(); task < tasks; task += ThreadsInGrid()) {
    int64_t first = task;
    const auto line = p.lines.Locate(p.line_count.Split(first));
#pragma unroll 1
    for (int64_t entry = first; entry < first + entries_each; ++entry) ScatterOne(p, line, entry);
  }
}

}  // namespace pterun::cuda
