#include <numeric>

#include "runtime/graph/usage.h"
#include "runtime/passes/passes.h"

namespace pterun {
namespace {

// Layout is not a reason to keep one: every operator takes its inputs in any.
constexpr std::string_view kCopies[] = {
    "aten::_to_copy.out",
    "aten::alias_copy.out",
    "aten::clone.out",
    "aten::detach_copy.out",
    "aten::lift_fresh_copy.out",
    "dim_order_ops::_clone_dim_order.out",
    "dim_order_ops::_to_dim_order_copy.out",
};

// These are copies too when they keep the shape.
constexpr std::string_view kReshapes[] = {"aten::expand_copy.out", "aten::view_copy.out",
                                          "executorch_prim::et_view.default"};

bool ReturnsInput(const Graph& graph, const Node& node) {
  if (node.kind != Node::Kind::kCall || node.inputs.empty() || node.outputs.size() != 1)
    return false;
  const TensorValue* from = graph.tensor(node.inputs[0]);
  const TensorValue* to = graph.tensor(node.outputs[0]);
  if (!from || !to || !from->shape || !to->shape || from->dtype != to->dtype ||
      from->shape->sizes != to->shape->sizes) {
    return false;
  }
  const bool is_static = !from->shape->is_dynamic && !to->shape->is_dynamic;
  return std::ranges::count(kCopies, node.op->name) ||
         (is_static && std::ranges::count(kReshapes, node.op->name));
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
