// What passes ask of a call of pterun::convolution, and how they give it another weight.
#pragma once

#include "kernels/passes/passes.h"

namespace pterun::cpu {

// A packed float32 convolution that takes each pixel by itself, in one group.
bool IsPointwise(const Graph& graph, const Node& node);
// A packed float32 convolution that is not transposed, has a constant bias, and has no residual,
// clamp or activation.
bool IsPlainConvolution(const Graph& graph, const Node& node);
Dims WeightSizesOf(const Graph& graph, const Node& product);
// The call that packs the weight for this convolution alone, if that has not been folded yet.
Node* PackingOf(Graph& graph, const Node& convolution);

// A copy of the convolution with another weight, whose packing is inserted before `place`.
Node WithWeight(Graph& graph, const Node& place, Node convolution, Node packing, ValueId weight,
                const Dims& sizes);

}  // namespace pterun::cpu
