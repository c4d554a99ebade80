#pragma once

#include "runtime/toolkit/graph.h"

namespace pterun::cpu {

// float16 or bfloat16 if it holds every element of the weight exactly, and else float32. Most
// language models are trained in one of them, whatever they are exported in.
DType NarrowestDType(const rewriting::Graph& graph, rewriting::ValueId weight);

}  // namespace pterun::cpu
