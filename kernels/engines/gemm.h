#pragma once

#include "kernels/engines/epilogue.h"
#include "kernels/engines/packing.h"
#include "kernels/engines/window.h"

namespace pterun {

// C = epilogue(A B) for each batch of B's layout. Strides are in floats.
//
// With a window it is a convolution: A is channels-last images, a row of C is an output pixel, and
// each tap of the window reads `depth` channels of one input pixel. No patch matrix is ever built.
struct Gemm {
  const PackedLayout& layout;
  const float* b;
  int64_t rows;

  const float* a;
  int64_t a_stride;  // Between rows, or between pixels.
  int64_t a_batch_stride = 0;
  const Window* window = nullptr;

  float* c;
  int64_t c_stride;
  int64_t c_batch_stride = 0;

  // Batches have consecutive runs of the bias, as the groups of a convolution do.
  Epilogue epilogue{};
};

// The result does not depend on the number of threads.
void Multiply(const Gemm& gemm);

}  // namespace pterun
