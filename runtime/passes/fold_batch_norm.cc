#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"
#include "runtime/support/fused_operators.h"

namespace pterun {
namespace {

namespace conv = aten_convolution;
enum BatchNormInput { kInput, kScale, kShift, kMean, kVariance, kMomentum, kEpsilon };

// A float32 convolution that is not transposed.
bool IsPlainConvolution(const Graph& graph, const Node& node) {
  if (!node.Calls(kAtenConvolution) || PackableOutput(graph, node) != PTERUN_FLOAT32) return false;
  return HasDType(graph, node.inputs[conv::kWeight], PTERUN_FLOAT32) &&
         ShapeOf(graph, node.inputs[conv::kWeight]) &&
         IsFalse(graph, node.inputs[conv::kTransposed]);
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
      is_constant(node.inputs[conv::kWeight]) && is_constant(node.inputs[conv::kBias]);
  return foldable ? &norm : nullptr;
}

}  // namespace

void FoldBatchNorm(Graph& graph) {
  const pterun_operator* scale = OperatorRegistry().Find(fused::kScaleByBatchNorm);
  if (!scale) return;
  const Usage usage(graph);
  std::vector<Node> nodes;
  for (Node& node : graph.nodes) {
    if (Node* norm = FoldableNorm(graph, usage, node)) {
      ValueId& weight = node.inputs[conv::kWeight];
      ValueId& bias = node.inputs[conv::kBias];
      const std::vector<ValueId>& in = norm->inputs;
      std::vector inputs{weight,    bias,          in[kScale],  in[kShift],
                         in[kMean], in[kVariance], in[kEpsilon]};
      weight = AddFloatTensor(graph, *ShapeOf(graph, weight));
      bias = AddFloatTensor(graph);
      nodes.push_back(CallFor(*norm, scale, std::move(inputs), {weight, bias}));
      node.outputs[0] = norm->outputs[0];
      *norm = {};
    }
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace pterun
