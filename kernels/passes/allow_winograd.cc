#include "kernels/passes/passes.h"

namespace pterun::cpu {

void AllowWinograd(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.Calls(fused::kConvolution)) node.input("allows_winograd") = graph.AddBool(true);
  }
}

}  // namespace pterun::cpu
