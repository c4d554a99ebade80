// 3 x 3 convolution by Winograd's minimal filtering: 36 products for 4 x 4 pixels, in place of 144.
// A larger window is cut into pieces of 3 x 3, whose inputs count as more channels.
//
// The method mixes all 6 x 6 inputs of a tile into each of its outputs. Where that would show, as
// beside a NaN or a value far larger than its neighbours, the tile is done again directly.
//
// The weights are transformed as they are used, from their ordinary packed layout. Transformed at
// load they would take four times the memory, and reading that costs as much as the transform.
#pragma once

#include "kernels/engines/convolver.h"

namespace pterun {

// Whether it can do the job, and would be faster.
bool SuitsWinograd(const Convolver& job);

// Like Convolver::RunPacked.
void RunWinograd(Workspace& space, const Convolver& job, const float* packed,
                 const Epilogue& epilogue);

}  // namespace pterun
