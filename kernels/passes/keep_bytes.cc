#include "kernels/passes/formula.h"
#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

// The call that gives this one its first input, if that dequantizes stable bytes by constants.
const Node* DequantizerOf(const Graph& graph, int index) {
  const int source = graph.DefinitionInBlockOf(index, graph.nodes[index].inputs[0]);
  if (source < 0) return nullptr;
  const Node& node = graph.nodes[source];
  return node.Calls("quantized_decomposed::dequantize_per_tensor.out") && FormulaOf(graph, node) &&
                 graph.ReadsStableValues(node) && graph.IsStable(node.outputs[0])
             ? &node
             : nullptr;
}

bool AveragesPixels(const Graph& graph, const Node& mean) {
  const Shape* const shape = graph.ShapeOf(mean.input("self"));
  if (!shape || shape->sizes.size() < 3 || graph.OutputDType(mean) != PTERUN_FLOAT32) return false;
  const int rank = shape->sizes.size();
  const std::vector<ValueId>& axes = graph.Items(mean.input("dim"));
  for (int axis = 2; axis < rank; ++axis) {
    const auto names_it = [&](ValueId id) {
      return graph.Number(id) == axis || graph.Number(id) == axis - rank;
    };
    if (std::ranges::none_of(axes, names_it)) return false;
  }
  return std::ssize(axes) == rank - 2;
}

void AverageBytes(Graph& graph, Node& mean, const Node& dequantize) {
  const Operator* const average = FindOperator(quantized::kInt8Mean);
  if (!average || !AveragesPixels(graph, mean) ||
      graph.DTypeOf(dequantize.input("input")) != PTERUN_INT8) {
    return;
  }
  mean = graph.CallFor(mean, average,
                       {{"input", dequantize.input("input")},
                        {"scale", dequantize.input("scale")},
                        {"zero_point", dequantize.input("zero_point")},
                        {"keepdim", mean.input("keepdim")}},
                       mean.outputs);
}

// Each part is then dequantized by itself, as the start of a chain.
void CutBytes(Graph& graph, Node& cut, Node dequantize) {
  const auto is_real = [&](ValueId id) { return graph.DTypeOf(id) == PTERUN_FLOAT32; };
  if (cut.outputs.empty() || !std::ranges::all_of(cut.outputs, is_real)) return;
  const std::vector<ValueId> parts = cut.outputs;
  Node of_bytes = cut;
  of_bytes.inputs[0] = dequantize.input("input");
  for (ValueId& id : of_bytes.outputs) id = graph.AddTensor(*graph.DTypeOf(of_bytes.inputs[0]));
  graph.InsertBefore(cut, of_bytes);
  for (size_t i = 0; i < parts.size(); ++i) {
    dequantize.input("input") = of_bytes.outputs[i];
    dequantize.outputs = {parts[i]};
    graph.InsertBefore(cut, dequantize);
  }
  cut = {};
}

// With a call of its own, the two become a table.
void DequantizeAgain(Graph& graph, Node& quantize, Node dequantize) {
  if (graph.reads(dequantize.outputs[0]) == 1) return;
  dequantize.outputs = {quantize.input("input") = graph.AddTensor(PTERUN_FLOAT32)};
  graph.InsertBefore(quantize, dequantize);
}

}  // namespace

void KeepBytes(Graph& graph) {
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    Node& node = graph.nodes[index];
    const Node* const dequantize = node.inputs.empty() ? nullptr : DequantizerOf(graph, index);
    if (!dequantize) continue;
    if (node.Calls("aten::mean.out")) {
      AverageBytes(graph, node, *dequantize);
    } else if (node.Calls("quantized_decomposed::quantize_per_tensor.out")) {
      DequantizeAgain(graph, node, *dequantize);
    } else if (node.Calls("aten::split_with_sizes_copy.out") ||
               node.Calls("aten::split_copy.Tensor_out") ||
               node.Calls("aten::slice_copy.Tensor_out")) {
      CutBytes(graph, node, *dequantize);
    }
  }
}

}  // namespace pterun::cpu
