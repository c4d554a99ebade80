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
         AreAll(graph, graph.Items(node.input("stride")), 1) &&
         AreAll(graph, graph.Items(node.input("padding")), 0) && graph.IsConstant(weight) &&
         graph.DTypeOf(weight) == PTERUN_FLOAT32 && graph.IsConstant(bias) &&
         graph.DTypeOf(bias) == PTERUN_FLOAT32 && graph.StaticSizes(bias) == Dims{sizes[0]};
}

bool HasNeighbourToFuseWith(const Graph& graph, int index) {
  const int reader = graph.SoleReader(graph.nodes[index].outputs[0]);
  if (reader >= 0 && graph.nodes[reader].Calls("aten::add.out")) return true;
  const int source = graph.DefinitionInBlockOf(index, graph.nodes[index].input("input"));
  return source >= 0 &&
         (graph.nodes[source].Calls("aten::cat.out") ||
          graph.nodes[source].Calls("aten::add.out") ||
          graph.nodes[source].Calls("quantized_decomposed::dequantize_per_tensor.out"));
}

}  // namespace

void ScaleElementwise(Graph& graph) {
  const Operator *view = FindOperator("aten::view_copy.out"), *add = FindOperator("aten::add.out"),
                 *multiply = FindOperator("aten::mul.out");
  for (int index = 0; view && add && multiply && index < std::ssize(graph.nodes); ++index) {
    Node& node = graph.nodes[index];
    if (!OnlyScales(graph, node) || !HasNeighbourToFuseWith(graph, index)) continue;
    const auto insert = [&](const Operator* op, std::initializer_list<Graph::NamedInput> inputs) {
      return graph.InsertCall(node, op, inputs, PTERUN_FLOAT32);
    };
    const Dims sizes = graph.StaticSizes(node.input("weight"));
    const ValueId column = graph.AddInts(DimSpan(sizes).first(sizes.size() - 1));
    const ValueId factors = insert(view, {{"self", node.input("weight")}, {"size", column}});
    const ValueId shifts = insert(view, {{"self", node.input("bias")}, {"size", column}});
    const ValueId product = insert(multiply, {{"self", node.input("input")}, {"other", factors}});
    node =
        graph.CallFor(node, add, {{"self", product}, {"other", shifts}, {"alpha", graph.AddInt(1)}},
                      node.outputs);
  }
}

}  // namespace pterun::cpu
