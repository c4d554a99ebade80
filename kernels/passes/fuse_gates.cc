#include "kernels/passes/packed_convolution.h"

namespace pterun::cpu {
namespace {

// Each panel of outputs multiplies the input again.
constexpr double kMostOutputs = 128;

bool SuitsAGate(const Graph& graph, const Node& node) {
  return IsPointwise(graph, node) && graph.IsFalse(node.input("allows_bfloat16")) &&
         graph.Number(graph.Items(node.input("weight_sizes"))[0]) <= kMostOutputs;
}

// Whether it has one factor for all the pixels of each channel.
bool IsGateOf(const Graph& graph, ValueId gate, ValueId images) {
  const Shape *own = graph.ShapeOf(gate), *others = graph.ShapeOf(images);
  const auto pixels = [](const Shape* shape) { return Product(DimSpan(shape->sizes).subspan(2)); };
  return graph.DTypeOf(gate) == PTERUN_FLOAT32 && graph.DTypeOf(images) == PTERUN_FLOAT32 && own &&
         others && own->sizes.size() > 2 && own->sizes.size() == others->sizes.size() &&
         pixels(own) == 1 && pixels(others) > 1;
}

}  // namespace

void FuseGates(Graph& graph) {
  const Operator* gated = FindOperator(fused::kGatedConvolution);
  for (int index = 0; gated && index < std::ssize(graph.nodes); ++index) {
    Node& node = graph.nodes[index];
    if (!SuitsAGate(graph, node) || graph.reads(node.input("input")) != 1) continue;
    const int source = graph.DefinitionInBlockOf(index, node.input("input"));
    if (source < 0) continue;
    Node& product = graph.nodes[source];
    if (!product.Calls("aten::mul.out") || !graph.ReadsStableValues(product)) continue;
    ValueId images = product.input("self"), gate = product.input("other");
    if (IsGateOf(graph, images, gate)) std::swap(images, gate);
    if (!IsGateOf(graph, gate, images)) continue;
    node.input("input") = images;
    node.inputs.push_back(gate);
    node = {gated, node.inputs, node.outputs, node.instruction};
    product = {};
  }
}

}  // namespace pterun::cpu
