#include <utility>

#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

// Whether the second has the first's three axes, and then one of size 1.
bool IsColumnOf(const Graph& graph, ValueId signal, ValueId column) {
  Dims sizes = graph.StaticSizes(signal);
  if (sizes.size() != 3) return false;
  sizes.push_back(1);
  return graph.StaticSizes(column) == sizes;
}

// The list without its last item, if it has `count` and that one is this number.
std::optional<ValueId> WithoutLast(Graph& graph, ValueId list, size_t count, double last) {
  std::vector<ValueId> items = graph.Items(list);
  if (items.size() != count || graph.Number(items.back()) != last) return std::nullopt;
  items.pop_back();
  return graph.AddList(items);
}

// The same convolution over one axis. Its packed weight lies alike.
std::optional<Node> OverOneAxis(Graph& graph, Node call) {
  const auto shorten = [&](const char* name, size_t count, double last) {
    const std::optional<ValueId> shorter = WithoutLast(graph, call.input(name), count, last);
    if (shorter) call.input(name) = *shorter;
    return shorter.has_value();
  };
  if (!shorten("weight_sizes", 4, 1) || !shorten("stride", 2, 1) || !shorten("padding", 2, 0) ||
      !shorten("dilation", 2, 1) ||
      !(graph.IsFalse(call.input("transposed")) || shorten("output_padding", 2, 0))) {
    return std::nullopt;
  }
  return call;
}

}  // namespace

void ConvolveSignals(Graph& graph) {
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    Node& node = graph.nodes[index];
    if (!node.Calls(fused::kConvolution) || !graph.IsNone(node.input("residual"))) continue;
    const int source = graph.DefinitionInBlockOf(index, node.input("input"));
    const int reader = graph.SoleReader(node.outputs[0]);
    if (source < 0 || reader < 0) continue;
    const Node& before = graph.nodes[source];
    Node& after = graph.nodes[reader];
    if (!before.Has(traits::kReshape) || !graph.ReadsStableValues(before) ||
        !IsColumnOf(graph, before.inputs[0], node.input("input")) || !after.Has(traits::kReshape) ||
        !graph.IsStable(after.outputs[0]) ||
        !IsColumnOf(graph, after.outputs[0], node.outputs[0])) {
      continue;
    }
    if (std::optional<Node> call = OverOneAxis(graph, node)) {
      call->input("input") = before.inputs[0];
      call->outputs = std::exchange(after, {}).outputs;
      node = *call;
    }
  }
}

}  // namespace pterun::cpu
