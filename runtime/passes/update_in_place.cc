#include <map>
#include <set>

#include "runtime/graph/usage.h"
#include "runtime/passes/passes.h"
#include "runtime/registry/registry.h"

namespace pterun {
namespace {

// By node: whether it lies in no branch and no loop.
std::vector<bool> FindNodesThatRunOnce(const Graph& graph) {
  std::map<int, size_t> labels;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    if (graph.nodes[index].kind == Node::Kind::kLabel) labels[graph.nodes[index].label] = index;
  }
  std::vector<int> jumps_opened(graph.nodes.size());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    if (graph.nodes[index].kind != Node::Kind::kJumpIfFalse) continue;
    const size_t target = labels.at(graph.nodes[index].label);
    ++jumps_opened[std::min(index, target)];
    --jumps_opened[std::max(index, target)];
  }
  std::vector<bool> runs_once;
  for (int open = 0; const int change : jumps_opened) runs_once.push_back((open += change) == 0);
  return runs_once;
}

}  // namespace

// Exporters write a change to a buffer as
//
//   changed = index_put(buffer, ...)
//   ...
//   copy_(buffer, changed)
//
// which copies a whole KV cache twice for each token.
void UpdateInPlace(Graph& graph) {
  const pterun_operator* put = OperatorRegistry().Find(OperatorName("aten::index_put_").name);
  const pterun_operator* alias = OperatorRegistry().Find(OperatorName("aten::alias_copy.out").name);
  if (!put || !alias) return;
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
  const std::vector<bool> runs_once = FindNodesThatRunOnce(graph);
  std::set<const Node*> changes;
  for (const std::vector<Node*>& nodes : uses) {
    if (nodes.size() < 2) continue;
    const Node& change = *nodes[nodes.size() - 2];
    Node& copy = *nodes.back();
    if (!change.Calls("aten::index_put.out") || !copy.Calls("aten::copy_")) continue;
    if (!runs_once[&change - graph.nodes.data()] || !runs_once[&copy - graph.nodes.data()])
      continue;
    const ValueId buffer = copy.input("self"), changed = copy.input("src");
    if (change.outputs != std::vector{changed} || change.input("self") != buffer ||
        std::ranges::count(nodes, &change) > 1 || !usage.IsStable(changed) ||
        !graph.tensor(buffer) || !graph.tensor(changed) ||
        graph.tensor(buffer)->dtype != graph.tensor(changed)->dtype) {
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
    nodes.push_back({.kind = Node::Kind::kCall,
                     .op = put,
                     .inputs = node.inputs,
                     .instruction = node.instruction});
    nodes.push_back({.kind = Node::Kind::kCall,
                     .op = alias,
                     .inputs = {node.input("self")},
                     .outputs = node.outputs,
                     .instruction = node.instruction,
                     .input_is_final = true});
  }
  graph.nodes = std::move(nodes);
}

}  // namespace pterun
