// Products in float32 whose shapes would waste most of a tile.
#pragma once

#include "kernels/engines/epilogue.h"

namespace pterun {

// All take batches of matrices. A has dense rows, B has any strides, and C is row-major.

// Whether a matrix is best kept as its columns, for MultiplyByDotProducts().
bool IsNarrow(int64_t depth, int64_t columns);
// As dot products along the shared axis. It needs one batch.
bool SuitsDotProducts(const Tensor& a, const Tensor& b);
void MultiplyByDotProducts(Workspace& space, float* c, const Tensor& a, const Tensor& b,
                           const Epilogue& epilogue);

// Whole rows of C, one after another. With next to no depth, the stores set the pace.
bool AreShallow(const Tensor& a, const Tensor& b);
void MultiplyShallow(Workspace& space, float* c, const Tensor& a, const Tensor& b);

// Each matrix times one column.
bool AreByVectors(const Tensor& a, const Tensor& b);
void MultiplyByVectors(Workspace& space, float* c, const Tensor& a, const Tensor& b);

// On B where it lies, since so few rows would not pay for packing it. It also takes small matrices,
// once B has dense rows of float32.
bool AreSmall(const Tensor& a, const Tensor& b);
bool HaveFewRows(const Tensor& a, const Tensor& b);
void MultiplyFewRows(float* c, const Tensor& a, const Tensor& b);

// One number at a time, for matrices as small as those of geometry.
bool AreTiny(const Tensor& a, const Tensor& b);
void MultiplyTiny(float* c, const Tensor& a, const Tensor& b);

}  // namespace pterun
