// Products of small blocks, for kernels that make their operands as they go.
#pragma once

#include "kernels/engines/packing.h"
#include "runtime/support/parallel.h"

namespace pterun {

// C = A B or C += A B on the calling thread, over `depth` steps of B from `first_k`. B is one
// packed matrix, in float32 or bfloat16. A holds only those steps. Strides are in words.
struct BlockProduct {
  const PackedLayout& layout;
  const float* b;
  int64_t first_k = 0;
  int64_t depth = layout.steps;
  int64_t columns = layout.columns;  // Panels that lie wholly past them are left out.

  const void* a;
  int64_t a_stride;
  int64_t rows;

  float* c;
  int64_t c_stride;
  bool has_room = false;  // Whether C's rows may be written up to whole vectors.
  bool accumulates = false;
  std::span<const float> upcoming{};  // To be fetched into the cache meanwhile.
};

void MultiplyBlock(const BlockProduct& product);

// A part of a matrix of weights, to be written as rows of float32 that lie kDepth apart.
struct WeightBlock {
  static constexpr int64_t kRows = 24;  // Whole tiles of 8, 6 or 4 rows.
  static constexpr int64_t kDepth = 256;

  float* data;
  int64_t first_row;
  int64_t rows;
  int64_t first_k;
  int64_t depth;
};

// C = W B on the pool, where C is dense and decode(WeightBlock) gives W, which is never whole in
// memory. Each weight is decoded once, however many columns B has.
template <typename Decode>
void MultiplyDecoded(float* c, int64_t rows, const Decode& decode, const PackedLayout& layout,
                     const float* b) {
  constexpr int64_t kRows = WeightBlock::kRows, kDepth = WeightBlock::kDepth;
  if (layout.columns == 0 || layout.depth == 0) {
    std::fill_n(c, rows * layout.columns, 0.0f);
    return;
  }
  ParallelRanges(CeilDiv(rows, kRows), layout.words(), [&](int64_t begin, int64_t end) {
    alignas(64) float weights[kRows * kDepth];
    for (int64_t row = begin * kRows; row < std::min(end * kRows, rows); row += kRows) {
      for (int64_t k = 0; k < layout.depth; k += kDepth) {
        const WeightBlock block{weights, row, std::min(kRows, rows - row), k,
                                std::min(kDepth, layout.depth - k)};
        decode(block);
        MultiplyBlock({.layout = layout,
                       .b = b,
                       .first_k = k,
                       .depth = block.depth,
                       .a = weights,
                       .a_stride = kDepth,
                       .rows = block.rows,
                       .c = c + row * layout.columns,
                       .c_stride = layout.columns,
                       .accumulates = k > 0});
      }
    }
  });
}

}  // namespace pterun
