#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"
#include "runtime/support/quantized_operators.h"

namespace pterun {
namespace {

// The amounts before each of the convolution's axes and then those after, with its own included.
// Empty unless all are constant, and the padding is of those axes only and crops nothing.
Dims JoinedAmounts(const Graph& graph, ValueId pairs, ValueId own, int axes) {
  const std::vector<ValueId>&outer = graph.values[pairs].items, &inner = graph.values[own].items;
  if (axes < 1 || axes > 3 || outer.size() % 2 != 0 ||
      (inner.size() != 1 && std::ssize(inner) != axes)) {
    return {};
  }
  const auto amount = [&](ValueId id) -> int64_t {
    const double number = graph.ConstantNumber(id).value_or(-1);
    return number >= 0 && number <= INT16_MAX ? int64_t(number) : INT32_MIN;
  };
  Dims amounts;
  for (int i = 0; i < 2 * axes; ++i) amounts.push_back(amount(inner[i % inner.size()]));
  for (int i = 0; i < std::ssize(outer); ++i) {
    if (i < 2 * axes) amounts[i % 2 * axes + axes - 1 - i / 2] += amount(outer[i]);
    if (i >= 2 * axes && amount(outer[i]) != 0) return {};
  }
  return std::ranges::min(amounts) >= 0 ? amounts : Dims();
}

}  // namespace

void AbsorbPadding(Graph& graph) {
  const Usage usage(graph);
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    Node& node = graph.nodes[index];
    const bool is_int8 = node.Calls(quantized::kInt8Convolution);
    if (!is_int8 && !node.Calls(fused::kConvolution)) continue;
    const int source = usage.DefinitionNear(node.inputs[fused::kInput], index);
    if (source < 0 || !graph.nodes[source].Calls("aten::constant_pad_nd.out")) continue;
    const std::vector<ValueId>& pad = graph.nodes[source].inputs;
    const int shift = is_int8 ? quantized::kInt8Inputs - int{fused::kStride} : 0;
    const double zero =
        is_int8 ? graph.ConstantNumber(node.inputs[quantized::kZeroPoint]).value_or(0) : 0;
    ValueId& padding = node.inputs[fused::kPadding + shift];
    const int axes = int(graph.values[node.inputs[fused::kWeightSizes]].items.size()) - 2;
    const Dims amounts = JoinedAmounts(graph, pad[1], padding, axes);
    if (!amounts.empty() && graph.ConstantNumber(pad[2]) == zero && usage.IsStable(pad[0]) &&
        IsFalse(graph, node.inputs[fused::kTransposed + shift])) {
      node.inputs[fused::kInput] = pad[0];
      padding = graph.AddInts(amounts);
    }
  }
}

}  // namespace pterun
