// Gathers and scatters, between a plain tensor and the elements of another that indices pick.
#pragma once

#include "runtime/backends/cuda/device/strided.h"

namespace pterun::cuda {
namespace indexing {

inline constexpr int kMaxIndices = 4;

// The operands of a layout: the plain tensor, the indexed one with all indices 0, and the indices.
inline constexpr int kFirstIndex = 2;
using Layout = Strided<kFirstIndex + kMaxIndices>;

struct Index {
  const void* data;
  pterun_dtype dtype;  // int64 or int32
  int64_t size;        // Of the axis that it picks positions on.
  int64_t stride;      // The same, in bytes.
};

struct Indices {
  int32_t count;
  bool wraps;  // Whether a negative one counts from the end.
  Fault* fault;
  Index of[kMaxIndices];
};

}  // namespace indexing

// The layout counts words of `bytes`.
struct GatherArguments {
  void* to;
  const void* from;
  int32_t bytes;
  indexing::Indices indices;
  indexing::Layout layout;
};
PTERUN_DECLARE_KERNEL(Gather, GatherArguments, 256);

// Each value lies on one line, at one entry. Only two entries of a line can have the same target,
// and then they take effect in their order, as on the CPU.
struct ScatterArguments {
  void* to;
  const void* from;
  pterun_dtype dtype;
  int32_t element_bytes;
  int32_t bytes;
  bool accumulates;  // Then a word is one element, which is real.
  // Whether all lines have the same indices. Then a bad one stops every write, and if they ascend,
  // the entries are written at once.
  bool shares_indices;
  indexing::Indices indices;
  Divisor line_count;
  indexing::Layout lines;    // It counts words of `bytes`.
  indexing::Layout entries;  // It counts elements.
};
PTERUN_DECLARE_KERNEL(Scatter, ScatterArguments, 256, 2);

}  // namespace pterun::cuda
