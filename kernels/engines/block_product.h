// Products of small blocks, for kernels that make their operands as they go.
#pragma once

#include "kernels/engines/packing.h"

namespace pterun {

// C = A B or C += A B on the calling thread. B is one packed matrix, and strides are in words.
struct BlockProduct {
  const PackedLayout& layout;
  const float* b;

  const void* a;
  int64_t a_stride;
  int64_t rows;
  const int64_t* chosen_rows = nullptr;  // If set, the number of A's row for each of C's.

  float* c;
  int64_t c_stride;
  bool accumulates = false;
  std::span<const float> upcoming{};  // To be fetched into the cache meanwhile.
};

void MultiplyBlock(const BlockProduct& product);

// A few pixels of a row of the output, from offset `at` on, for one panel of a convolution in
// float32. The addresses are those of simd::GemmTile::a.
void MultiplyPixels(const PackedLayout& layout, const float* packed,
                    const PackedLayout::Panel& panel, const Word* const* addresses,
                    const simd::Winograd::Output& output, int64_t at, int64_t pixels);

}  // namespace pterun
