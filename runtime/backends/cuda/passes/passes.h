// The GPU's passes. None is needed for a right answer, and each changes rounding and nothing else.
#pragma once

#include "runtime/toolkit/graph.h"

namespace pterun::cuda {

using namespace rewriting;

// Registers them for the device "cuda". Throws if that fails.
void RegisterPasses();

}  // namespace pterun::cuda
