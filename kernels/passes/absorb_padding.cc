#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

// The amounts before each of the convolution's axes and then those after, with its own included.
// Empty unless all are constant, and the padding is of those axes only and crops nothing.
Dims JoinedAmounts(const Graph& graph, ValueId pairs, ValueId own, int axes) {
  const std::vector<ValueId>& outer = graph.Items(pairs);
  const std::vector<ValueId>& inner = graph.Items(own);
  if (axes < 1 || axes > 3 || outer.size() % 2 != 0 ||
      (inner.size() != 1 && std::ssize(inner) != axes)) {
    return {};
  }
  const auto amount = [&](ValueId id) -> int64_t {
    const double number = graph.Number(id).value_or(-1);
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
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    Node& node = graph.nodes[index];
    const bool is_int8 = node.Calls(quantized::kInt8Convolution);
    if (!is_int8 && !node.Calls(fused::kConvolution)) continue;
    const int source = graph.DefinitionInBlockOf(index, node.input("input"));
    if (source < 0 || !graph.nodes[source].Calls("aten::constant_pad_nd.out")) continue;
    const Node& pad = graph.nodes[source];
    const double zero = is_int8 ? graph.Number(node.input("zero_point")).value_or(0) : 0;
    const int axes = int(graph.Items(node.input("weight_sizes")).size()) - 2;
    const Dims amounts = JoinedAmounts(graph, pad.input("pad"), node.input("padding"), axes);
    if (!amounts.empty() && graph.Number(pad.input("value")) == zero &&
        graph.IsStable(pad.input("self")) && graph.IsFalse(node.input("transposed"))) {
      node.input("input") = pad.input("self");
      node.input("padding") = graph.AddInts(amounts);
    }
  }
}

}  // namespace pterun::cpu
