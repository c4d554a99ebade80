#pragma once

#include "kernels/engines/epilogue.h"
#include "kernels/engines/packing.h"
#include "kernels/engines/range.h"
#include "runtime/toolkit/window.h"

namespace pterun {

// What a product on integer weights needs besides.
struct Quantized {
  // For all the rows, and the padded columns of each batch. Each panel has its blocks together.
  simd::TileScales scales;
  int64_t blocks;
  // If set, the result is rounded to here, and there is no C. It has C's strides.
  int8_t* rounded = nullptr;
};

// Multiplies the rows of A as they are read, each run of `rows` by a row of factors of its own.
// Only for one batch of float32, with no window.
struct Gate {
  const float* factors = nullptr;
  int64_t rows = 0;
};

// C = epilogue(A B) for each batch of B's layout, which also says what A holds. Strides are in
// words.
//
// With a window it is a convolution: A is channels-last images, a row of C is an output pixel, and
// each tap of the window reads `depth` channels of one input pixel. No patch matrix is ever built.
struct Gemm {
  const PackedLayout& layout;
  const float* b;
  int64_t rows;

  const void* a;
  int64_t a_stride;  // Between rows, or between pixels.
  int64_t a_batch_stride = 0;
  // If set, each image has its channels as planes so far apart. Only where TakesPlanes().
  int64_t a_plane_stride = 0;
  const Window* window = nullptr;
  Gate gate{};

  float* c;
  int64_t c_stride;
  int64_t c_batch_stride = 0;

  // Batches have consecutive runs of the factors and the bias, as the groups of a convolution do.
  Epilogue epilogue{};
  const Quantized* quantized = nullptr;
};

// The result does not depend on the number of threads. A few rows may round differently from
// the same rows among more.
void Multiply(const Gemm& gemm);

// Whether such a convolution can read row-major images, however many lines they have.
bool TakesPlanes(const PackedLayout& layout, const Window& window);

// The shape of [..., K] times a matrix of this layout, if they fit.
Dims ProductSizes(const Tensor& input, const PackedLayout& layout);

struct WordRows {
  const void* data;
  int64_t stride;
};
// Rows of float32, as the left-hand side that a floating-point layout takes.
WordRows ReadFor(Workspace& space, const PackedLayout& layout, const float* data, int64_t rows,
                 int64_t stride);
// What that does for bfloat16, into rows of the layout's steps.
void RoundRows(Word* to, const PackedLayout& layout, const float* data, int64_t rows,
               int64_t stride);

}  // namespace pterun
