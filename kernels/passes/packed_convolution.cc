#include "kernels/passes/packed_convolution.h"

namespace pterun::cpu {

bool IsPointwise(const Graph& graph, const Node& node) {
  if (!node.Calls(fused::kConvolution) || graph.OutputDType(node) != PTERUN_FLOAT32) return false;
  const std::span sizes(graph.Items(node.input("weight_sizes")));
  return sizes.size() > 2 && AreAll(graph, sizes.subspan(2), 1) &&
         AreAll(graph, graph.Items(node.input("stride")), 1) &&
         AreAll(graph, graph.Items(node.input("padding")), 0) &&
         graph.Number(node.input("groups")) == 1.0 && graph.IsFalse(node.input("transposed"));
}

bool IsPlainConvolution(const Graph& graph, const Node& node) {
  if (!node.Calls(fused::kConvolution) || graph.OutputDType(node) != PTERUN_FLOAT32) return false;
  for (const char* extra : {"residual", "min", "max", "activation"}) {
    if (!graph.IsNone(node.input(extra))) return false;
  }
  // A bias beside factors is from a call on constants.
  return graph.IsFalse(node.input("transposed")) && WeightSizesOf(graph, node).size() > 2 &&
         (graph.IsConstant(node.input("bias")) || !graph.IsNone(node.input("factors")));
}

Dims WeightSizesOf(const Graph& graph, const Node& product) {
  Dims sizes;
  for (const ValueId id : graph.Items(product.input("weight_sizes"))) {
    const double size = graph.Number(id).value_or(0);
    if (!(size >= 1 && size <= INT32_MAX) || sizes.size() == 5) return {};
    sizes.push_back(int64_t(size));
  }
  return sizes;
}

Node* PackingOf(Graph& graph, const Node& convolution) {
  const ValueId packed = convolution.input("packed");
  const int index = graph.DefinitionInBlockOf(int(&convolution - graph.nodes.data()), packed);
  return index >= 0 && graph.reads(packed) == 1 && graph.nodes[index].Calls(fused::kPackConvolution)
             ? &graph.nodes[index]
             : nullptr;
}

Node WithWeight(Graph& graph, const Node& place, Node convolution, Node packing, ValueId weight,
                const Dims& sizes) {
  packing.input("weight") = weight;
  packing.outputs = {graph.AddTensor(PTERUN_FLOAT32)};
  graph.InsertBefore(place, packing);
  convolution.input("packed") = packing.outputs[0];
  convolution.input("weight_sizes") = graph.AddInts(sizes);
  return convolution;
}

}  // namespace pterun::cpu
