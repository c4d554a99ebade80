// One row by a matrix of float32 or bfloat16, as in decoding and in recurrent layers.
#pragma once

#include "kernels/engines/epilogue.h"
#include "kernels/engines/packing.h"

namespace pterun {

// c = epilogue(a B). The layout has one batch and one tap, and is not empty.
struct RowProduct {
  const PackedLayout& layout;
  const float* b;
  const void* a;
  float* c;
  const Epilogue& epilogue;
};

// A matrix with few panels is also cut along the shared axis, to make enough tasks. The cuts and
// the order of the sums depend on its shape alone, so the number of threads changes no bit.
void MultiplyRow(const RowProduct& product);

}  // namespace pterun
