// Matrix products, and convolutions as products, summed in float32.
#pragma once

#include "runtime/backends/cuda/device/epilogue.h"
#include "runtime/backends/cuda/device/operands.h"

namespace pterun::cuda {
namespace products {

// Element (batch, row, column) lies at batch * batch_stride + row * row_stride + column. Its
// channel in the epilogue is batch * batch_channels + column.
struct Result {
  float* data;
  int32_t batches;
  int32_t rows;
  int32_t columns;
  int32_t depth;
  int64_t batch_stride;
  int64_t row_stride;
  int32_t batch_channels;
  Epilogue epilogue;
  // If there are partial sums, each takes `split_depth` of the depth. They are dense, as [splits,
  // batches, rows, columns].
  float* partials;
  int32_t splits;
  int32_t split_depth;
};

// The lines of `a` are the result's rows, and those of `b` its columns.
template <typename A, typename B>
struct Multiplication {
  A a;
  B b;
  Result c;
};
using MatrixProduct = Multiplication<Matrix, Matrix>;
using Convolution = Multiplication<Patches, Matrix>;
using QuantizedProduct = Multiplication<Matrix, QuantizedMatrix>;

inline constexpr int kTileThreads = 256;
// How much of the depth a square tile of this width takes at a time: two quads for each thread.
PTERUN_HOST_AND_DEVICE constexpr int StepOfTile(int width) { return 8 * kTileThreads / width; }

inline constexpr int kFewRows = 4;

}  // namespace products

// A block for each tile along x, rows innermost, and for each split along y. With one split they
// finish the result, and otherwise give partial sums.
PTERUN_DECLARE_KERNEL(Multiply32, products::MatrixProduct, products::kTileThreads);
PTERUN_DECLARE_KERNEL(Multiply64, products::MatrixProduct, products::kTileThreads);
PTERUN_DECLARE_KERNEL(Multiply128, products::MatrixProduct, products::kTileThreads);
PTERUN_DECLARE_KERNEL(Convolve32, products::Convolution, products::kTileThreads);
PTERUN_DECLARE_KERNEL(Convolve64, products::Convolution, products::kTileThreads);
PTERUN_DECLARE_KERNEL(Convolve128, products::Convolution, products::kTileThreads);
PTERUN_DECLARE_KERNEL(MultiplyQuantized32, products::QuantizedProduct, products::kTileThreads);
PTERUN_DECLARE_KERNEL(MultiplyQuantized64, products::QuantizedProduct, products::kTileThreads, 2);

// Add up the partial sums in order, and finish them. One split may lie in the result itself.
PTERUN_DECLARE_KERNEL(FinishProduct, products::Result, 256);
PTERUN_DECLARE_KERNEL(FinishConvolution, products::Convolution, 256);

// A warp for each column of each batch, and up to kFewRows rows for each block along y. `a` is
// float32, and both have quads.
PTERUN_DECLARE_KERNEL(MultiplyFewRows, products::MatrixProduct, 128);

}  // namespace pterun::cuda
