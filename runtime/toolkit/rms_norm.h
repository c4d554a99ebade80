#pragma once

#include "runtime/toolkit/graph.h"

namespace pterun::rewriting {

// Makes one call of input * rsqrt(mean(input * input) + eps) * weight, along the last axis, in
// float32. The operator has the arguments "input weight eps", and the weight may be none.
void FuseRmsNorm(Graph& graph, const Schema& schema);

}  // namespace pterun::rewriting
