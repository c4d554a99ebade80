#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

// A packed float32 convolution that is not transposed, and does nothing after its bias.
bool IsPlainConvolution(const Graph& graph, const Node& node) {
  if (!node.Calls(fused::kConvolution) || graph.OutputDType(node) != PTERUN_FLOAT32) return false;
  for (const char* extra : {"factors", "residual", "min", "max", "activation"}) {
    if (!graph.IsNone(node.input(extra))) return false;
  }
  return graph.IsFalse(node.input("transposed"));
}

// The batch norm that alone reads this convolution's result, if all their parameters are constant.
Node* FoldableNorm(Graph& graph, const Node& node) {
  if (!IsPlainConvolution(graph, node) || !graph.IsConstant(node.input("bias"))) return nullptr;
  const int reader = graph.SoleReader(node.outputs[0]);
  if (reader < 0) return nullptr;
  Node& norm = graph.nodes[reader];
  return IsConstantBatchNorm(graph, norm) ? &norm : nullptr;
}

}  // namespace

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
  const Operator* as_factors = FindOperator(fused::kBatchNormAsFactors);
  if (!as_factors) return;
  for (Node& node : graph.nodes) {
    Node* norm = FoldableNorm(graph, node);
    if (!norm) continue;
    const ValueId factors = graph.AddTensor(PTERUN_FLOAT32), bias = graph.AddTensor(PTERUN_FLOAT32);
    Node call =
        graph.CallFor(*norm, as_factors, {{"product_bias", node.input("bias")}}, {factors, bias});
    for (const char* name : {"weight", "bias", "running_mean", "running_var", "eps"}) {
      call.input(name) = norm->input(name);
    }
    graph.InsertBefore(node, call);
    node.input("factors") = factors;
    node.input("bias") = bias;
    node.outputs[0] = norm->outputs[0];
    *norm = {};
  }
}

}  // namespace pterun::cpu
