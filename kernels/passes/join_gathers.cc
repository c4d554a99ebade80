#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

struct Pick {
  int axis;
  ValueId positions;
};

// If the call gathers along one axis, by a constant list.
std::optional<Pick> PickOf(const Graph& graph, const Node& node) {
  if (!node.Calls("aten::index.Tensor_out")) return std::nullopt;
  const std::vector<ValueId>& indices = graph.Items(node.input("indices"));
  const auto is_given = [&](ValueId id) { return !graph.IsNone(id); };
  if (std::ranges::count_if(indices, is_given) != 1) return std::nullopt;
  const auto given = std::ranges::find_if(indices, is_given);
  const Dims sizes = graph.StaticSizes(*given);
  if (!graph.IsConstant(*given) || graph.DTypeOf(*given) != PTERUN_INT64 || sizes.size() != 1 ||
      sizes[0] == 0) {
    return std::nullopt;
  }
  return Pick{int(given - indices.begin()), *given};
}

}  // namespace

void JoinGathers(Graph& graph) {
  const Operator* const view = FindOperator("aten::view_copy.out");
  for (int index = int(graph.nodes.size()) - 1; view && index >= 0; --index) {
    Node& node = graph.nodes[index];
    const std::optional<Pick> columns = PickOf(graph, node);
    if (!columns) continue;
    std::vector<ValueId> indices(columns->axis, graph.None());
    indices.push_back(columns->positions);
    Dims upright{-1};
    for (int axis = columns->axis - 1; axis >= 0 && graph.reads(node.input("self")) == 1; --axis) {
      const int source = graph.DefinitionInBlockOf(index, node.input("self"));
      if (source < 0 || !graph.ReadsStableValues(graph.nodes[source])) break;
      Node& earlier = graph.nodes[source];
      const std::optional<Pick> rows = PickOf(graph, earlier);
      if (!rows || rows->axis != axis || upright.size() == PTERUN_MAX_RANK) break;
      upright.push_back(1);
      indices[axis] = graph.InsertCall(
          node, view, {{"self", rows->positions}, {"size", graph.AddInts(upright)}}, PTERUN_INT64);
      node.input("self") = earlier.input("self");
      node.input("indices") = graph.AddList(indices);
      earlier = {};
    }
  }
}

}  // namespace pterun::cpu
