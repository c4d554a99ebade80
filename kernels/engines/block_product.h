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

  float* c;
  int64_t c_stride;
  bool accumulates = false;
  std::span<const float> upcoming{};  // To be fetched into the cache meanwhile.
};

void MultiplyBlock(const BlockProduct& product);

}  // namespace pterun
