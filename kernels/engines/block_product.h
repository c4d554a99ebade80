// Products of small blocks, for kernels that make their operands as they go.
#pragma once

#include "kernels/engines/packing.h"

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

}  // namespace pterun
