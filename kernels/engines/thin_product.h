// Products in float32 whose columns would leave most lanes of a tile idle.
#pragma once

#include "kernels/engines/epilogue.h"

namespace pterun {

// All take batches of matrices. A has dense rows, B has any strides, and C is row-major.

// As dot products along the shared axis. It needs one batch.
bool SuitsDotProducts(const Tensor& a, const Tensor& b);
void MultiplyByDotProducts(Workspace& space, float* c, const Tensor& a, const Tensor& b,
                           const Epilogue& epilogue);

// One number at a time, for matrices as small as those of geometry.
bool AreTiny(const Tensor& a, const Tensor& b);
void MultiplyTiny(float* c, const Tensor& a, const Tensor& b);

}  // namespace pterun
