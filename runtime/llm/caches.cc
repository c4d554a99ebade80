#include "runtime/llm/caches.h"

namespace pterun {
namespace {

int StateOf(const Graph& graph, ValueId id) {
  return graph.tensor(id) ? graph.tensor(id)->state : -1;
}

// The axis that an index_put indexes, if there is just one.
std::optional<int> IndexedAxis(const Graph& graph, const Node& put) {
  const std::vector<ValueId>& indices = graph.values[put.input("indices")].items;
  const auto is_index = [&](ValueId id) { return !graph.IsNone(id); };
  const pterun_value& accumulates = graph.values[put.input("accumulate")].literal;
  if (std::ranges::count_if(indices, is_index) != 1 || accumulates.as.boolean) return std::nullopt;
  return int(std::ranges::find_if(indices, is_index) - indices.begin());
}

// The axis of positions, if the node changes this buffer only at some of them.
std::optional<int> PositionAxis(const Graph& graph, const Usage& usage, const Node& node,
                                ValueId buffer) {
  if (node.Calls("llama::update_cache.out") || node.Calls("llama::update_cache_with_indices.out") ||
      node.Calls("llama::sdpa_with_kv_cache.out")) {
    return 1;
  }
  if (node.Calls("aten::index_put_")) return IndexedAxis(graph, node);
  const int source = node.Calls("aten::copy_") ? usage.Definition(node.input("src")) : -1;
  if (source < 0) return std::nullopt;
  const Node& put = graph.nodes[source];
  if (!put.Calls("aten::index_put.out") || put.input("self") != buffer) return std::nullopt;
  return IndexedAxis(graph, put);
}

}  // namespace

Caches FindCaches(const Graph& graph, const Usage& usage) {
  Caches caches;
  // A buffer that is only ever overwritten, such as Hugging Face's count of tokens, carries
  // nothing.
  std::vector<bool> is_read(graph.states.size()), is_changed(graph.states.size());
  for (const Node& node : graph.nodes) {
    const bool is_copy = node.Calls("aten::copy_") || node.Calls("aten::copy.out");
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      graph.ForEachLeaf(node.inputs[input], [&](ValueId id) {
        const int state = StateOf(graph, id);
        if (state < 0) return;
        if (!is_copy || input > 0) is_read[state] = true;
        if (!node.Mutates(input)) return;
        const std::optional<DeclaredShape>& shape = graph.tensor(id)->shape;
        const std::optional<int> axis = PositionAxis(graph, usage, node, id);
        if (axis && shape && shape->sizes.size() >= 3 && *axis < shape->sizes.size()) {
          caches.length = std::min(caches.length.value_or(INT64_MAX), shape->sizes[*axis]);
        } else {
          is_changed[state] = true;
        }
      });
    }
    for (const ValueId id : node.outputs) {
      if (StateOf(graph, id) >= 0) is_changed[StateOf(graph, id)] = true;
    }
  }
  for (size_t state = 0; state < graph.states.size(); ++state) {
    caches.has_other_state |= is_read[state] && is_changed[state];
  }
  return caches;
}

}  // namespace pterun
