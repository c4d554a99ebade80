#include "kernels/passes/scaling.h"

namespace pterun::cpu {

bool IsConstantBatchNorm(const Graph& graph, const Node& node) {
  if (!node.Calls("aten::_native_batch_norm_legit_no_training.out")) return false;
  for (const char* name : {"weight", "bias", "running_mean", "running_var", "momentum", "eps"}) {
    if (!graph.IsConstant(node.input(name))) return false;
  }
  const std::vector<ValueId>& outputs = node.outputs;
  return outputs.size() == 3 && graph.DTypeOf(outputs[0]) == PTERUN_FLOAT32 &&
         graph.IsStable(outputs[0]) && graph.reads(outputs[1]) == 0 && graph.reads(outputs[2]) == 0;
}

// The factors stay out of the weights. There they would enlarge each term of a sum, which could
// then overflow where the file's does not.
void FoldBatchNorm(Graph& graph) {
  if (!FindOperator(fused::kFoldScaling)) return;
  for (Node& node : graph.nodes) {
    if (!IsPlainConvolution(graph, node) || !graph.IsNone(node.input("factors"))) continue;
    const Dims sizes = WeightSizesOf(graph, node);
    Finish finish{graph.None(), node.input("bias")};
    Magnitudes magnitudes(graph, finish.bias);
    for (int reader; (reader = graph.SoleReader(node.outputs[0])) >= 0;) {
      Node& next = graph.nodes[reader];
      const std::optional<Scaling> scaling = Scaling::Of(graph, next);
      if (!scaling || scaling->input != node.outputs[0] || !scaling->Fits(graph, sizes)) break;
      magnitudes.Append(graph, *scaling);
      if (!magnitudes.IsSafe(0x1p100)) break;
      finish.Append(graph, node, *scaling, sizes[0]);
      node.outputs[0] = next.outputs[0];
      next = {};
    }
    node.input("factors") = finish.factors;
    node.input("bias") = finish.bias;
  }
}

}  // namespace pterun::cpu
