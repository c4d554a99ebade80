// The GPU's passes. None is needed for a right answer, and each changes rounding and nothing else.
#pragma once

#include "runtime/toolkit/graph.h"

namespace pterun::cuda {

using namespace rewriting;

// It takes the C API's graph, since Graph does not tell an int from a float.
pterun_error* FuseElementwise(pterun_graph* graph, void* user_data);

// Registers them for the device "cuda". Throws if that fails.
void RegisterPasses();

}  // namespace pterun::cuda
