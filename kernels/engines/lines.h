// Dense float32 elements as lines, which a vector kernel reduces or normalizes.
#pragma once

#include "kernels/simd/loops.h"
#include "runtime/support/parallel.h"
#include "runtime/support/tensor.h"

namespace pterun {

// Elements that lie as [outer, length, inner]. Each of outer * inner lines runs along the middle.
struct LineLayout {
  // If the tensor is dense float32 with elements, and these axes are neighbours in memory. Bit i of
  // `axes` stands for axis i.
  static std::optional<LineLayout> Of(const Tensor& tensor, uint32_t axes);

  int64_t count() const { return outer * inner; }

  int64_t outer;
  int64_t length;
  int64_t inner;
};

struct LineBlock {
  static constexpr int64_t kMostLines = 256;
  // Rows up to this long are turned into columns, so that they fill vectors.
  static constexpr int64_t kShortRow = 12;

  const simd::Reducers& reducers() const {
    return are_columns ? simd::ActiveLoops().columns : simd::ActiveLoops().rows;
  }

  simd::Lines lines;
  bool are_columns;
  int64_t first_line;
  int64_t offset;  // Of that line's first element.
  float* turned;   // If they are a copy of short rows, that copy, which may be changed.
};

// Calls visit(block) on the pool, for blocks that cover the lines. No line's kind of block depends
// on the number of threads.
template <typename Visit>
void ForEachBlock(const float* data, const LineLayout& layout, const Visit& visit) {
  constexpr int64_t kMost = LineBlock::kMostLines;
  const auto [outer, length, inner] = layout;
  // Threads share out whole cache lines of columns.
  const int64_t unit = inner > 1 ? 64 : length <= LineBlock::kShortRow ? 16 : 1;
  const int64_t width = inner > 1 ? inner : outer, units = CeilDiv(width, unit);
  const auto visit_range = [&](int64_t plane, int64_t begin, int64_t end) {
    alignas(64) float turned[kMost * LineBlock::kShortRow];
    for (; begin < end; begin += kMost) {
      const int64_t count = std::min(kMost, end - begin);
      const int64_t offset = inner > 1 ? plane * length * inner + begin : begin * length;
      LineBlock block{{data + offset, count, length, inner > 1 ? inner : length},
                      inner > 1,
                      plane * inner + begin,
                      offset,
                      nullptr};
      if (inner == 1 && length <= LineBlock::kShortRow) {
        simd::ActiveLoops().transpose(turned, kMost, block.lines);
        block = {{turned, count, length, kMost}, true, begin, offset, turned};
      }
      visit(block);
    }
  };
  const int64_t planes = inner > 1 ? outer : 1;
  ParallelRanges(planes * units, std::min(unit, width) * length / 2,
                 [&](int64_t begin, int64_t end) {
                   for (int64_t plane = begin / units; plane * units < end; ++plane) {
                     visit_range(plane, std::max<int64_t>(begin - plane * units, 0) * unit,
                                 std::min((end - plane * units) * unit, width));
                   }
                 });
}

}  // namespace pterun
