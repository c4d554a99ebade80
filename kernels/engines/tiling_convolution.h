// Transposed convolutions in which each output pixel lies under one tap of one input pixel, as
// where a U-Net widens.
#pragma once

#include "kernels/engines/convolver.h"

namespace pterun {

bool TilesItsOutput(const Convolver& job);

// Like Convolver::RunPacked.
void RunTiling(Workspace& space, const Convolver& job, const float* packed,
               const Epilogue& epilogue);

}  // namespace pterun
