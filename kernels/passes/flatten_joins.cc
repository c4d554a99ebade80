#include "kernels/passes/passes.h"

namespace pterun::cpu {

void FlattenJoins(Graph& graph) {
  constexpr size_t kMostParts = 64;  // That one pass over the result takes.
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    Node& join = graph.nodes[index];
    if (!join.Calls("aten::cat.out") || !graph.Number(join.input("dim"))) continue;
    const auto is_alike = [&](const Node& inner) {
      return inner.Calls("aten::cat.out") && graph.ReadsStableValues(inner) &&
             graph.Number(inner.input("dim")) == graph.Number(join.input("dim")) &&
             graph.OutputDType(inner) == graph.OutputDType(join);
    };
    const std::vector<ValueId>& given = graph.Items(join.input("tensors"));
    std::vector<ValueId> parts;
    size_t count = given.size();
    for (const ValueId id : given) {
      const int source = graph.reads(id) == 1 ? graph.DefinitionInBlockOf(index, id) : -1;
      if (source >= 0 && is_alike(graph.nodes[source])) {
        const std::vector<ValueId>& own = graph.Items(graph.nodes[source].input("tensors"));
        if (own.size() > 1 && count + own.size() - 1 <= kMostParts) {
          count += own.size() - 1;
          parts.insert(parts.end(), own.begin(), own.end());
          graph.nodes[source] = {};
          continue;
        }
      }
      parts.push_back(id);
    }
    if (count > given.size()) join.input("tensors") = graph.AddList(parts);
  }
}

}  // namespace pterun::cpu
