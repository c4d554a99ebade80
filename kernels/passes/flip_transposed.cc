#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

// The padding of the plain convolution that is the same as this transposed one, if there is one
// and most of its taps lie inside the image.
std::optional<Dims> PlainPadding(const Graph& graph, const Node& node) {
  const ValueId weight = node.input("weight");
  const Dims sizes = graph.StaticSizes(weight);
  const Shape *from = graph.ShapeOf(node.input("input")), *to = graph.ShapeOf(node.outputs[0]);
  if (graph.IsFalse(node.input("transposed")) || !graph.IsConstant(node.input("transposed")) ||
      !graph.IsConstant(weight) || sizes.size() < 3 || Product(sizes) == 0 || !from || !to ||
      from->sizes.size() != sizes.size() || to->sizes.size() != sizes.size() ||
      graph.Items(node.input("stride")).empty() ||
      graph.Items(node.input("output_padding")).empty() ||
      !AreAll(graph, graph.Items(node.input("stride")), 1) ||
      !AreAll(graph, graph.Items(node.input("output_padding")), 0)) {
    return std::nullopt;
  }
  const int axes = sizes.size() - 2;
  Dims padding;
  double growth = 1, share_inside = 1;
  for (int axis = 0; axis < axes; ++axis) {
    const double taps = double(sizes[2 + axis]), input = double(from->sizes[2 + axis]);
    const double given = NumberOnAxis(graph, node.input("padding"), axis, axes);
    const double amount =
        NumberOnAxis(graph, node.input("dilation"), axis, axes) * (taps - 1) - given;
    if (!(given >= 0 && amount >= 0 && amount < INT32_MAX)) return std::nullopt;
    padding.push_back(int64_t(amount));
    growth *= double(to->sizes[2 + axis]) / input;
    share_inside *= std::min(input / taps, 1.0);
  }
  // With few channels, adding up the taps' products takes far longer than making them.
  return growth <= (sizes[0] <= 8 ? 8 : 1.5) && share_inside >= 0.5 ? std::optional(padding)
                                                                    : std::nullopt;
}

}  // namespace

void FlipTransposed(Graph& graph) {
  const Operator *view = FindOperator("aten::view_copy.out"),
                 *permute = FindOperator("aten::permute_copy.out"),
                 *flip = FindOperator("aten::flip.out");
  if (!view || !permute || !flip) return;
  for (Node& node : graph.nodes) {
    if (!node.Calls("aten::convolution.out") || node.outputs.size() != 1) continue;
    const std::optional<Dims> padding = PlainPadding(graph, node);
    if (!padding) continue;
    ValueId weight = node.input("weight");
    Dims sizes = graph.StaticSizes(weight);
    const double number = graph.Number(node.input("groups")).value_or(0);
    if (!(number >= 1 && number <= double(sizes[0])) || sizes[0] % int64_t(number) != 0) continue;
    const int64_t groups = int64_t(number), inputs = sizes[0] / groups, outputs = sizes[1];
    const DType dtype = *graph.DTypeOf(weight);
    const auto apply = [&](const Operator* op, const char* name, const Dims& numbers) {
      weight =
          graph.InsertCall(node, op, {{"self", weight}, {name, graph.AddInts(numbers)}}, dtype);
    };
    apply(view, "size", {groups, inputs, outputs, -1});
    apply(permute, "dims", {0, 2, 1, 3});
    apply(flip, "dims", {3});
    sizes[0] = groups * outputs, sizes[1] = inputs;
    apply(view, "size", sizes);
    node.input("weight") = weight;
    node.input("padding") = graph.AddInts(*padding);
    node.input("transposed") = graph.AddBool(false);
  }
}

}  // namespace pterun::cpu
