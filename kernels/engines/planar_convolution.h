// Convolutions with so few outputs that vectors had better go along the lines of row-major images.
#pragma once

#include "kernels/engines/convolver.h"

namespace pterun {

bool SuitsPlanes(const Geometry& geometry, const Tensor& input);

// The input may have any layout. The output is row-major float32, and the weights are packed.
void RunOnPlanes(Workspace& space, const Geometry& geometry, const Tensor& input,
                 const Tensor& output, const float* packed, const Epilogue& epilogue);

}  // namespace pterun
