#include <numeric>

#include "runtime/graph/usage.h"
#include "runtime/passes/passes.h"

namespace pterun {
namespace {

bool PadsNothing(const Graph& graph, const Node& node) {
  const auto is_zero = [&](ValueId id) { return graph.ConstantNumber(id) == 0.0; };
  return node.Calls("aten::constant_pad_nd.out") &&
         std::ranges::all_of(graph.values[node.input("pad")].items, is_zero);
}

// Layout is not a reason to keep a copy: every operator takes its inputs in any.
bool ReturnsInput(const Graph& graph, const Node& node) {
  const bool changes_shape =
      node.Has(traits::kReshape) || node.Calls("aten::expand_copy.out") || PadsNothing(graph, node);
  if (!node.Has(traits::kCopy) && !changes_shape) return false;
  if (node.outputs.size() != 1 || node.HasEffects()) return false;
  const TensorValue* from = graph.tensor(node.inputs[0]);
  const TensorValue* to = graph.tensor(node.outputs[0]);
  if (!from || !to || !from->shape || !to->shape || from->dtype != to->dtype ||
      from->shape->sizes != to->shape->sizes) {
    return false;
  }
  const bool is_static = !from->shape->is_dynamic && !to->shape->is_dynamic;
  return !changes_shape || is_static;
}

}  // namespace

void RemoveCopies(Graph& graph) {
  const Usage usage(graph);
  std::vector<ValueId> original(graph.values.size());
  std::iota(original.begin(), original.end(), 0);
  for (Node& node : graph.nodes) {
    for (ValueId& id : node.inputs) id = original[id];
    if (ReturnsInput(graph, node) && usage.IsStable(node.inputs[0]) &&
        usage.IsStable(node.outputs[0])) {
      original[node.outputs[0]] = node.inputs[0];
      node = {};
    }
  }
  for (Value& value : graph.values) {
    for (ValueId& id : value.items) id = original[id];
  }
  for (Graph::Output& output : graph.outputs) output.value = original[output.value];
}

}  // namespace pterun
