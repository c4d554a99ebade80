// The GPU's passes. None is needed for a right answer, and each changes rounding and nothing else.
#pragma once

#include "runtime/toolkit/graph.h"

namespace pterun::cuda {

using namespace rewriting;

// It takes the C API's graph, since Graph does not tell an int from a float.
pterun_error* FuseElementwise(pterun_graph* graph, void* user_data);

// Writes products by constant weights as the operators of engines/fused_products.h.
void PackWeights(Graph& graph);
// These move into such a product the batch norm after it, the zero padding before it, and the view,
// bias, residual addition and activation after it.
void FoldBatchNorm(Graph& graph);
void AbsorbPadding(Graph& graph);
void FuseEpilogues(Graph& graph);
// Makes one call of up to three quantized layers that read one input.
void JoinQuantizedLayers(Graph& graph);

// Registers them for the device "cuda". Throws if that fails.
void RegisterPasses();

}  // namespace pterun::cuda
