// Convolutions in the working types that are never packed: float64 and int64.
#pragma once

#include "kernels/engines/convolver.h"

namespace pterun {

// Adds to the output, which holds the bias. It only takes its scratch memory while planning.
void AddPlainConvolution(Workspace& space, const Convolver& job, const Tensor& weight);

}  // namespace pterun
