// Rewrites of a graph. None is needed for a right answer, and each keeps the graph runnable.
//
// A pass changes rounding and nothing else. No value may reach an output that does not read it, and
// nothing may overflow or underflow that does not in the file's own order of operations.
//
// A pass may trust declared shapes to choose a rewrite, never for safety: the operators that it
// calls check their inputs like any other.
#pragma once

#include "runtime/graph/graph.h"

namespace pterun {

// Evaluates calls on constants, freeing each constant after its last use.
void FoldConstants(Graph& graph);

// What a graph is optimized for.
struct Target {
  std::string device = "cpu";
  pterun_precision precision = PTERUN_PRECISION_F32;
  std::function<void(Graph&)> fold_constants = FoldConstants;
};

// Runs the common passes and then the device's, but for those that PTERUN_DISABLE_PASSES names.
// The graph may still borrow constants afterwards.
void Optimize(Graph& graph, const Target& target = {},
              const std::function<void(const Graph&)>& after_each_pass = {});

// Drops calls whose results nobody reads, and the constants that only they read.
void RemoveDeadCode(Graph& graph);

// Drops calls that return their input unchanged.
void RemoveCopies(Graph& graph);

// Drops a call on constants that repeats an earlier one. Delegates that share a weight each convert
// or pack it, and must still hold one copy.
void MergeConstants(Graph& graph);

// Makes one call of the two products, the mask and the softmax of an attention layer.
void FuseAttention(Graph& graph, const Target& target);

// Splits convolutions and matrix products by constant weights into a packing step, which
// FoldConstants then evaluates, and a product on packed weights.
void PackWeights(Graph& graph, const Target& target);

// Moves a batch norm into the packed convolution before it.
void FoldBatchNorm(Graph& graph);

// Lets a packed convolution do the padding that comes before it, which may be uneven.
void AbsorbPadding(Graph& graph);

// Lets packed convolutions use Winograd's method where it is faster. It rounds differently.
void AllowWinograd(Graph& graph);

// Moves the view, bias, residual addition and clamp after a packed product into it.
void FuseEpilogues(Graph& graph);
// The same, and any element-wise function of the product alone. A product takes only one, so this
// comes after FuseElementwise.
void FuseActivations(Graph& graph);

// Makes one call of element-wise calls that feed each other.
void FuseElementwise(Graph& graph);

// Makes one call of a packed depthwise convolution and the pointwise ones around it.
void FuseSeparable(Graph& graph);

// Writes to a mutable buffer directly, where the file changes a copy and then copies that back.
void UpdateInPlace(Graph& graph);

}  // namespace pterun
