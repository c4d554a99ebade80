#include <set>

#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"

namespace pterun {

// Exporters write a change to a buffer as
//
//   changed = index_put(buffer, ...)
//   ...
//   copy_(buffer, changed)
//
// which copies a whole KV cache twice for each token.
void UpdateInPlace(Graph& graph) {
  const pterun_operator* put = OperatorRegistry().Find("aten::index_put_");
  const pterun_operator* alias = OperatorRegistry().Find("aten::alias_copy.out");
  if (!put || !alias || std::ranges::count(graph.nodes, Node::Kind::kJumpIfFalse, &Node::kind)) {
    return;
  }
  std::vector<std::vector<Node*>> uses(graph.states.size());
  for (Node& node : graph.nodes) {
    const auto note = [&](ValueId id) {
      if (graph.tensor(id) && graph.tensor(id)->state >= 0) {
        uses[graph.tensor(id)->state].push_back(&node);
      }
    };
    graph.ForEachRead(node, note);
    std::ranges::for_each(node.outputs, note);
  }

  const Usage usage(graph);
  std::set<const Node*> changes;
  for (const std::vector<Node*>& nodes : uses) {
    if (nodes.size() < 2) continue;
    const Node& change = *nodes[nodes.size() - 2];
    Node& copy = *nodes.back();
    if (!change.Calls("aten::index_put.out") || !copy.Calls("aten::copy_") ||
        change.outputs != std::vector{copy.inputs[1]} || change.inputs[0] != copy.inputs[0] ||
        std::ranges::count(nodes, &change) > 1 || !usage.IsStable(copy.inputs[1]) ||
        !graph.tensor(copy.inputs[1]) ||
        !HasDType(graph, copy.inputs[0], graph.tensor(copy.inputs[1])->dtype)) {
      continue;
    }
    changes.insert(&change);
    copy = {};
  }

  std::vector<Node> nodes;
  for (Node& node : graph.nodes) {
    if (!changes.contains(&node)) {
      nodes.push_back(std::move(node));
      continue;
    }
    nodes.push_back(CallFor(node, put, node.inputs, {}));
    nodes.push_back(CallFor(node, alias, {node.inputs[0]}, node.outputs));
    nodes.back().reads_settled_input = true;
  }
  graph.nodes = std::move(nodes);
}

}  // namespace pterun
