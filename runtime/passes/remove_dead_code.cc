#include "runtime/passes/passes.h"
#include "runtime/passes/read_counts.h"

namespace pterun {

void RemoveDeadCode(Graph& graph) {
  ReadCounts counts(graph, Usage(graph));
  for (Node& node : std::views::reverse(graph.nodes)) {
    const auto is_read = [&](ValueId id) { return counts.IsRead(id); };
    if (!node.HasEffects() && std::ranges::none_of(node.outputs, is_read)) counts.Remove(node);
  }
}

}  // namespace pterun
