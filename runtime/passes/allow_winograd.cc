#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"

namespace pterun {

void AllowWinograd(Graph& graph) {
  const ValueId yes = graph.AddBool(true);
  for (Node& node : graph.nodes) {
    if (node.Calls(fused::kConvolution)) node.inputs[fused::kAllowsWinograd] = yes;
  }
}

}  // namespace pterun
