#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

// Whether the caller gets it row-major, as it is or after element-wise calls.
bool EndsRowMajor(const Graph& graph, ValueId id) {
  constexpr int kMostCalls = 4;
  for (int calls = 0; calls < kMostCalls && !graph.IsRowMajorOutput(id); ++calls) {
    const int reader = graph.SoleReader(id);
    if (reader < 0) return false;
    const Node& next = graph.nodes[reader];
    if (!next.Has(traits::kElementwise) || next.inputs[0] != id || next.outputs.size() != 1) {
      return false;
    }
    id = next.outputs[0];
  }
  return graph.IsRowMajorOutput(id);
}

}  // namespace

void TurnBeforeEnlarging(Graph& graph) {
  constexpr int64_t kLeastGrowth = 4, kLongLine = 64;
  const Operator* view = FindOperator("aten::view_copy.out");
  for (Node& node : graph.nodes) {
    if (!view || !node.Calls("aten::upsample_bilinear2d.vec_out") || node.outputs.size() != 1)
      continue;
    const ValueId input = node.input("input");
    const Dims from = graph.StaticSizes(input), to = graph.StaticSizes(node.outputs[0]);
    if (from.size() != 4 || to.size() != 4 || Product(to) < kLeastGrowth * Product(from) ||
        to[3] < kLongLine || !EndsRowMajor(graph, node.outputs[0])) {
      continue;
    }
    // A view of one axis is row-major, by a copy if need be.
    for (const Dims& sizes : {Dims{Product(from)}, from}) {
      node.input("input") = graph.InsertCall(
          node, view, {{"self", node.input("input")}, {"size", graph.AddInts(sizes)}},
          *graph.DTypeOf(input));
    }
  }
}

}  // namespace pterun::cpu
