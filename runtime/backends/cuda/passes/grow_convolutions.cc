// What only a convolution takes from the calls around it.

#include "runtime/backends/cuda/engines/fused_products.h"
#include "runtime/backends/cuda/passes/passes.h"

namespace pterun::cuda {
namespace {

// The batch norm that alone reads a convolution's result, if it can be applied to the sums.
Node* FoldableNorm(Graph& graph, const Node& node) {
  if (!node.Calls(fused::kConvolution) || graph.OutputDType(node) != PTERUN_FLOAT32) return nullptr;
  for (const char* name : {"factors", "residual", "min", "max", "activation"}) {
    if (!graph.IsNone(node.input(name))) return nullptr;
  }
  const int reader = graph.SoleReader(node.outputs[0]);
  if (reader < 0) return nullptr;
  Node& norm = graph.nodes[reader];
  if (!norm.Calls("aten::_native_batch_norm_legit_no_training.out")) return nullptr;
  for (const ValueId id : {node.input("bias"), norm.input("weight"), norm.input("bias"),
                           norm.input("running_mean"), norm.input("running_var")}) {
    if (!graph.IsNone(id) && (!graph.IsConstant(id) || graph.DTypeOf(id) != PTERUN_FLOAT32)) {
      return nullptr;
    }
  }
  const std::vector<ValueId>& outputs = norm.outputs;
  const bool gives_one_result =
      outputs.size() == 3 && graph.DTypeOf(outputs[0]) == PTERUN_FLOAT32 &&
      graph.IsStable(outputs[0]) && graph.reads(outputs[1]) == 0 && graph.reads(outputs[2]) == 0;
  return gives_one_result && graph.Number(norm.input("eps")) ? &norm : nullptr;
}

// The amounts before each of the convolution's axes and then those after, its own included. Empty
// unless all are constant, and `pad` crops nothing and leaves the batch and the channels alone.
Dims JoinedPadding(const Graph& graph, const Node& convolution, const Node& pad) {
  const Shape* shape = graph.ShapeOf(convolution.outputs[0]);
  const int axes = shape ? shape->sizes.size() - 2 : 0;
  const std::vector<ValueId>& own = graph.Items(convolution.input("padding"));
  const std::vector<ValueId>& pairs = graph.Items(pad.input("pad"));
  if (axes < 1 || axes > 3 || pairs.size() % 2 != 0 || std::ssize(pairs) > 2 * (axes + 2) ||
      (own.size() != 1 && std::ssize(own) != axes)) {
    return {};
  }
  for (const std::vector<ValueId>* list : {&own, &pairs}) {
    for (const ValueId id : *list) {
      const double amount = graph.Number(id).value_or(-1);
      if (!(amount >= 0 && amount <= INT16_MAX)) return {};
    }
  }
  Dims amounts;
  for (int i = 0; i < 2 * axes; ++i) amounts.push_back(int64_t(*graph.Number(own[i % own.size()])));
  for (int i = 0; i < std::ssize(pairs); ++i) {
    // The pairs begin with the last axis.
    const int axis = axes - 1 - i / 2;
    const int64_t amount = int64_t(*graph.Number(pairs[i]));
    if (axis < 0 && amount != 0) return {};
    if (axis >= 0) amounts[i % 2 * axes + axis] += amount;
  }
  return amounts;
}

}  // namespace

// The factors stay out of the weights, where they could make a sum overflow that the file's does
// not.
void FoldBatchNorm(Graph& graph) {
  for (Node& node : graph.nodes) {
    Node* norm = FoldableNorm(graph, node);
    if (!norm) continue;
    const ValueId factors = graph.AddTensor(PTERUN_FLOAT32), bias = graph.AddTensor(PTERUN_FLOAT32);
    Node call = graph.CallFor(*norm, FindOperator(fused::kBatchNormAsFactors),
                              {{"product_bias", node.input("bias")}}, {factors, bias});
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

void AbsorbPadding(Graph& graph) {
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    Node& node = graph.nodes[index];
    if (!node.Calls(fused::kConvolution) || node.outputs.size() != 1) continue;
    const int source = graph.DefinitionInBlockOf(index, node.input("input"));
    if (source < 0 || !graph.IsFalse(node.input("transposed"))) continue;
    const Node& pad = graph.nodes[source];
    if (!pad.Calls("aten::constant_pad_nd.out") || graph.Number(pad.input("value")) != 0.0 ||
        !graph.IsStable(pad.input("self"))) {
      continue;
    }
    const Dims amounts = JoinedPadding(graph, node, pad);
    if (amounts.empty()) continue;
    node.input("input") = pad.input("self");
    node.input("padding") = graph.AddInts(amounts);
  }
}

}  // namespace pterun::cuda
