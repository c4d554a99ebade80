// Calls that multiply each channel by a constant and add another, and the convolutions that can do
// that to their finished sums.
#pragma once

#include "kernels/passes/passes.h"

namespace pterun::cpu {

// Factors are multiplied together only while their product is sure to stay below this.
inline constexpr double kMostGrowth = 0x1p100;

struct Scaling {
  ValueId input;
  // The arguments of pterun::fold_scaling.
  ValueId weight, bias, mean, variance, epsilon;
  double growth;  // No factor is larger in size, and this is at least 1. It may be NaN.
  bool is_batch_norm = false;

  // Whether its constants go along the channels of the result of a weight of these sizes.
  bool Fits(const Graph& graph, const Dims& weight_sizes) const;
};

// A batch norm, or a float32 product, sum or difference with a constant.
std::optional<Scaling> ScalingOf(Graph& graph, const Node& node);

// What a convolution does to its sums. Each may be none.
struct Finish {
  ValueId factors;
  ValueId bias;

  // Inserts the call that works the scaling in, before `place`.
  void Append(Graph& graph, const Node& place, const Scaling& scaling, int64_t channels);
};

// A packed float32 convolution that is not transposed, has a constant bias, and has no residual,
// clamp or activation.
bool IsPlainConvolution(const Graph& graph, const Node& node);
Dims WeightSizesOf(const Graph& graph, const Node& convolution);
// The call that packs the weight for this convolution alone, if that has not been folded yet.
Node* PackingOf(Graph& graph, const Node& convolution);

// A copy of the convolution with another weight, whose packing is inserted before `place`.
Node WithWeight(Graph& graph, const Node& place, Node convolution, Node packing, ValueId weight,
                const Dims& sizes);

}  // namespace pterun::cpu
