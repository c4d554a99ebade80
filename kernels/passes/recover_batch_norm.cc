#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

// Whether it only multiplies each channel by a constant, and adds another.
bool OnlyScales(const Graph& graph, const Node& node) {
  if (!node.Calls("aten::convolution.out") || graph.OutputDType(node) != PTERUN_FLOAT32)
    return false;
  const ValueId weight = node.input("weight"), bias = node.input("bias");
  const Dims sizes = graph.StaticSizes(weight), result = graph.StaticSizes(node.outputs[0]);
  return sizes.size() > 2 && sizes[0] > 1 && Product(sizes) == sizes[0] &&
         graph.StaticSizes(node.input("input")) == result && result.size() == sizes.size() &&
         result[1] == sizes[0] && graph.Number(node.input("groups")) == double(sizes[0]) &&
         graph.IsFalse(node.input("transposed")) &&
         graph.DTypeOf(node.input("input")) == PTERUN_FLOAT32 &&
         AreAll(graph, graph.Items(node.input("stride")), 1) &&
         AreAll(graph, graph.Items(node.input("padding")), 0) && graph.IsConstant(weight) &&
         graph.DTypeOf(weight) == PTERUN_FLOAT32 && graph.IsConstant(bias) &&
         graph.DTypeOf(bias) == PTERUN_FLOAT32 && graph.StaticSizes(bias) == Dims{sizes[0]};
}

}  // namespace

void RecoverBatchNorm(Graph& graph) {
  const Operator *view = FindOperator("aten::view_copy.out"),
                 *full = FindOperator("aten::full.out"),
                 *norm = FindOperator("aten::_native_batch_norm_legit_no_training.out");
  if (!view || !full || !norm) return;
  for (Node& node : graph.nodes) {
    if (!OnlyScales(graph, node)) continue;
    const ValueId size = graph.AddInts(Dims{graph.StaticSizes(node.input("weight"))[0]});
    const auto filled = [&](double number) {
      return graph.InsertCall(node, full, {{"size", size}, {"fill_value", graph.AddDouble(number)}},
                              PTERUN_FLOAT32);
    };
    const ValueId factors = graph.InsertCall(
        node, view, {{"self", node.input("weight")}, {"size", size}}, PTERUN_FLOAT32);
    node = graph.CallFor(
        node, norm,
        {{"input", node.input("input")},
         {"weight", factors},
         {"bias", node.input("bias")},
         {"running_mean", filled(0)},
         {"running_var", filled(1)},
         {"momentum", graph.AddDouble(0)},
         {"eps", graph.AddDouble(0)}},
        {node.outputs[0], graph.AddTensor(PTERUN_FLOAT32), graph.AddTensor(PTERUN_FLOAT32)});
  }
}

}  // namespace pterun::cpu
