#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"
#include "runtime/support/fused_operators.h"

namespace pterun {
namespace {

enum BatchNormInput { kInput, kScale, kShift, kMean, kVariance, kMomentum, kEpsilon };

// A packed float32 convolution that is not transposed, and does nothing after its bias.
bool IsPlainConvolution(const Graph& graph, const Node& node) {
  if (!node.Calls(fused::kConvolution) || PackableOutput(graph, node) != PTERUN_FLOAT32) {
    return false;
  }
  const auto is_none = [&](int input) { return graph.IsNone(node.inputs[input]); };
  constexpr int kExtras[] = {fused::kFactors, fused::kResidual, fused::kMin, fused::kMax,
                             fused::kActivation};
  return IsFalse(graph, node.inputs[fused::kTransposed]) && std::ranges::all_of(kExtras, is_none);
}

// The batch norm that alone reads this convolution's result, if all their parameters are constant.
Node* FoldableNorm(Graph& graph, const Usage& usage, const Node& node) {
  if (!IsPlainConvolution(graph, node)) return nullptr;
  const int reader = usage.SoleReader(node.outputs[0]);
  if (reader < 0) return nullptr;
  Node& norm = graph.nodes[reader];
  const auto is_constant = [&](ValueId id) { return graph.IsConstant(id); };
  const bool foldable =
      norm.Calls("aten::_native_batch_norm_legit_no_training.out") && norm.outputs.size() == 3 &&
      HasDType(graph, norm.outputs[0], PTERUN_FLOAT32) && usage.IsStable(norm.outputs[0]) &&
      usage.reads(norm.outputs[1]) == 0 && usage.reads(norm.outputs[2]) == 0 &&
      std::all_of(norm.inputs.begin() + kScale, norm.inputs.end(), is_constant) &&
      is_constant(node.inputs[fused::kBias]);
  return foldable ? &norm : nullptr;
}

}  // namespace

// The factors stay out of the weights. There they would enlarge each term of a sum, which could
// then overflow where the file's does not.
void FoldBatchNorm(Graph& graph) {
  const pterun_operator* as_factors = OperatorRegistry().Find(fused::kBatchNormAsFactors);
  if (!as_factors) return;
  const Usage usage(graph);
  std::vector<Node> nodes;
  for (Node& node : graph.nodes) {
    if (Node* norm = FoldableNorm(graph, usage, node)) {
      ValueId& factors = node.inputs[fused::kFactors];
      ValueId& bias = node.inputs[fused::kBias];
      const std::vector<ValueId>& in = norm->inputs;
      std::vector inputs{bias, in[kScale], in[kShift], in[kMean], in[kVariance], in[kEpsilon]};
      factors = AddFloatTensor(graph);
      bias = AddFloatTensor(graph);
      nodes.push_back(CallFor(*norm, as_factors, std::move(inputs), {factors, bias}));
      node.outputs[0] = norm->outputs[0];
      *norm = {};
    }
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace pterun
