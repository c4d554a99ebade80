// Winograd's method for a window along one axis, as on a signal. The window is cut into pieces of 4
// taps, and each takes 7 products for 4 pixels, in place of 16. A piece's input is that of the
// piece before, one tile on, so the input is transformed once for all of them.
//
// As in winograd.h, the weights are transformed as they are used, and a tile whose errors would
// show is done again directly.
#pragma once

#include "kernels/engines/convolver.h"

namespace pterun {

// Whether it can do the job, and would be faster.
bool SuitsSignalWinograd(const Convolver& job);

// Like Convolver::RunPacked.
void RunSignalWinograd(Workspace& space, const Convolver& job, const float* packed,
                       const Epilogue& epilogue);

}  // namespace pterun
