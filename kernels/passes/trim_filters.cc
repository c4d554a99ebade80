#include <cmath>

#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

// How many taps at each end of an axis lie beside the image wherever the window is. It slides over
// `image` pixels, to so many positions.
double CountIdleTaps(double taps, double image, double positions, double stride, double padding,
                     double dilation) {
  const double before = std::ceil((padding - (positions - 1) * stride) / dilation);
  const double after = taps - std::ceil((image + padding) / dilation);
  return std::min({before, after, std::floor(padding / dilation), std::floor((taps - 1) / 2)});
}

void Trim(Graph& graph, Node& node, const Operator* slice) {
  const Dims sizes = graph.StaticSizes(node.input("weight"));
  Dims image = graph.StaticSizes(node.input("input")),
       positions = graph.StaticSizes(node.outputs[0]);
  if (!graph.IsConstant(node.input("weight")) || !graph.IsConstant(node.input("transposed")) ||
      sizes.size() < 3 || image.size() != sizes.size() || positions.size() != sizes.size()) {
    return;
  }
  if (!graph.IsFalse(node.input("transposed"))) std::swap(image, positions);
  const int axes = sizes.size() - 2;
  Dims cuts, padding;
  for (int axis = 0; axis < axes; ++axis) {
    const double stride = NumberOnAxis(graph, node.input("stride"), axis, axes);
    const double given = NumberOnAxis(graph, node.input("padding"), axis, axes);
    const double dilation = NumberOnAxis(graph, node.input("dilation"), axis, axes);
    if (!(stride >= 1 && dilation >= 1 && given >= 0 && given < INT32_MAX)) return;
    const double cut = std::max(CountIdleTaps(double(sizes[2 + axis]), double(image[2 + axis]),
                                              double(positions[2 + axis]), stride, given, dilation),
                                0.0);
    cuts.push_back(int64_t(cut));
    padding.push_back(int64_t(given - cut * dilation));
  }
  const DType dtype = *graph.DTypeOf(node.input("weight"));
  for (int axis = 0; axis < axes; ++axis) {
    if (cuts[axis] == 0) continue;
    node.input("weight") = graph.InsertCall(node, slice,
                                            {{"self", node.input("weight")},
                                             {"dim", graph.AddInt(2 + axis)},
                                             {"start", graph.AddInt(cuts[axis])},
                                             {"end", graph.AddInt(-cuts[axis])},
                                             {"step", graph.AddInt(1)}},
                                            dtype);
    node.input("padding") = graph.AddInts(padding);
  }
}

}  // namespace

void TrimFilters(Graph& graph) {
  const Operator* const slice = FindOperator("aten::slice_copy.Tensor_out");
  for (Node& node : graph.nodes) {
    if (slice && node.Calls("aten::convolution.out") && node.outputs.size() == 1) {
      Trim(graph, node, slice);
    }
  }
}

}  // namespace pterun::cpu
