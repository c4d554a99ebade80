// The CPU's passes. None is needed for a right answer, and each changes rounding and nothing else.
//
// A pass may trust declared shapes to choose a rewrite, never for safety: the operators that it
// calls check their inputs like any other.
#pragma once

#include <cmath>

#include "kernels/core/packed_operators.h"
#include "runtime/toolkit/graph.h"

namespace pterun::cpu {

using namespace rewriting;

// Whether each is a constant, and this number.
inline bool AreAll(const Graph& graph, std::span<const ValueId> items, double number) {
  return std::ranges::all_of(items, [&](ValueId id) { return graph.Number(id) == number; });
}

// From a list with one item for each of so many axes, or one for all. NaN unless a finite constant.
inline double NumberOnAxis(const Graph& graph, ValueId list, int axis, int axes) {
  const std::vector<ValueId>& items = graph.Items(list);
  if (items.size() != 1 && std::ssize(items) != axes) return NAN;
  const double number = graph.Number(items[items.size() == 1 ? 0 : axis]).value_or(NAN);
  return std::isfinite(number) ? number : NAN;
}

// Registers them for the device "cpu". Throws if that fails.
void RegisterPasses();

// Splits convolutions and matrix products by constant weights into a packing step, which the
// runtime then folds, and a product on packed weights.
void PackFloatWeights(Graph& graph);
// The same for products on quantized weights.
void PackQuantizedWeights(Graph& graph);

// XNNPACK's files view a signal as an image one pixel wide for each convolution. This takes those
// views away, since nothing fuses across them.
void ConvolveSignals(Graph& graph);

// Whether it is a batch norm by constant statistics, of which only the float32 result is read.
bool IsConstantBatchNorm(const Graph& graph, const Node& node);
// Moves a batch norm, or its arithmetic spelled out, into the packed product before it.
void FoldBatchNorm(Graph& graph);
// Makes one call of any other, the concatenation before it and the clamp after it. Beside other
// arithmetic it becomes element-wise calls.
void FuseBatchNorm(Graph& graph);

// Makes one convolution of a sum of several on one image, each with its batch norm, as RepVGG and
// MobileOne have them.
void AddBranches(Graph& graph);

// Moves a pointwise convolution after the average pool that follows it, or ahead of the enlargement
// that comes before it.
void ConvolveFewerPixels(Graph& graph);

// Quantizes what is joined, padded or enlarged in place of the result. What was bytes before then
// needs no float32 tensor at all.
void QuantizeBeforeMoving(Graph& graph);

// Lets what cuts, averages or quantizes a dequantized tensor start from its bytes. Often no float32
// tensor of the whole is then needed.
void KeepBytes(Graph& graph);

// Makes one call of a concatenation of bytes, the concatenations in it and the chains that change
// its parts' scales.
void FuseJoins(Graph& graph);

// XNNPACK's files have a lone batch norm as a depthwise convolution of one tap. This makes a batch
// norm of it again, which fuses with its neighbours.
void RecoverBatchNorm(Graph& graph);

// Drops the taps of a convolution that only ever meet its padding.
void TrimFilters(Graph& graph);

// Makes a plain convolution of a transposed one of stride 1, which then has all their engines.
void FlipTransposed(Graph& graph);

// Exporters write `x[:, 1:, 0] = y` as a copy of x for each axis, and one of y. This makes one call
// of those, which may write where x lies.
void WriteSlices(Graph& graph);

// Makes one call of the copies that spell out circular padding.
void WrapEdges(Graph& graph);

// Makes one of concatenations that lie inside one another. XNNPACK's have at most five parts.
void FlattenJoins(Graph& graph);

// Where a method ends by enlarging an image, as segmentation does, makes that row-major while it is
// still small.
void TurnBeforeEnlarging(Graph& graph);

// Lets a packed convolution do the padding that comes before it, which may be uneven.
void AbsorbPadding(Graph& graph);

// Lets packed convolutions use Winograd's method where it is faster. It rounds differently.
void AllowWinograd(Graph& graph);

// Lets large float32 products use Winograd's inner product, on a CPU where that is faster.
void PairTerms(Graph& graph);

// Moves the view, bias, residual addition and clamp after a packed product into it.
void FuseEpilogues(Graph& graph);
// The same, and any element-wise function of the product alone. A product takes only one, so this
// comes after FuseElementwise.
void FuseActivations(Graph& graph);

// Where only the first or the last token's result is read, as by a classifier or a language model,
// computes just that from the last attention on.
void SkipUnreadRows(Graph& graph);

// Makes one of gathers along neighbouring axes, as the exporter writes a reflection pad.
void JoinGathers(Graph& graph);

// Moves arithmetic ahead of the gathers that it does not depend on, and shares what is then equal.
// The exporter writes bicubic and trilinear resizing as 16 or 8 gathers of the result's size. They
// become a pass along each axis, with the same bits.
void DeferGathers(Graph& graph);

// Lets a pointwise convolution multiply its input by a factor for each channel as it reads it. That
// is how a squeeze-and-excite block ends.
void FuseGates(Graph& graph);

// Makes one call of element-wise calls that feed each other.
void FuseElementwise(Graph& graph);

// Makes one call of the quantized products that round the same input, such as a layer's queries,
// keys and values. If element-wise calls make one result of two, it does their work as well.
void FuseSiblings(Graph& graph);

// Makes one call of a sum and the squares that it adds up, or of a spelled-out matrix product.
void FuseSums(Graph& graph);

// Makes one call of a rotary position embedding.
void FuseRotations(Graph& graph);

// Lets a product read the experts that an index picks where they lie, and not from a copy.
void FuseExperts(Graph& graph);

// Makes one call of a packed depthwise convolution and the pointwise ones around it.
void FuseSeparable(Graph& graph);

}  // namespace pterun::cpu
