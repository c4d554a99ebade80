#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

bool Squares(const Graph& graph, const Node& node) {
  if (node.Calls("aten::mul.out")) return node.input("self") == node.input("other");
  return node.Calls("aten::pow.Tensor_Scalar_out") && graph.Number(node.input("exponent")) == 2.0;
}

// sum([M, K, 1] * [B, 1, K, N], -2), as the exporter writes affine_grid's product.
void WriteAsProduct(Graph& graph, Node& sum, const Node& product) {
  const Operator *view = FindOperator("aten::view_copy.out"),
                 *expand = FindOperator("aten::expand_copy.out"),
                 *bmm = FindOperator("aten::bmm.out");
  const ValueId left = product.input("self"), right = product.input("other");
  const Dims a = graph.StaticSizes(left), b = graph.StaticSizes(right);
  const std::vector<ValueId>& axes = graph.Items(sum.input("dim"));
  if (!view || !expand || !bmm || graph.DTypeOf(right) != PTERUN_FLOAT32 || a.size() != 3 ||
      b.size() != 4 || a[2] != 1 || b[1] != 1 || a[1] != b[2] || axes.size() != 1 ||
      !(AreAll(graph, axes, -2) || AreAll(graph, axes, 2)) ||
      !graph.IsFalse(sum.input("keepdim"))) {
    return;
  }
  const auto shaped = [&](const Operator* op, ValueId id, const Dims& sizes) {
    Node call = graph.CallFor(sum, op, {{"self", id}, {"size", graph.AddInts(sizes)}},
                              {graph.AddTensor(PTERUN_FLOAT32)});
    if (op == expand) call.input("implicit") = graph.AddBool(false);
    graph.InsertBefore(sum, call);
    return call.outputs[0];
  };
  const ValueId rows = shaped(expand, shaped(view, left, {a[0], a[1]}), {b[0], a[0], a[1]});
  const ValueId columns = shaped(view, right, {b[0], b[2], b[3]});
  sum = graph.CallFor(sum, bmm, {{"self", rows}, {"mat2", columns}}, sum.outputs);
}

}  // namespace

void FuseSums(Graph& graph) {
  const Operator* const sum_of_squares = FindOperator(fused::kSumOfSquares);
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    Node& sum = graph.nodes[index];
    if (!sum.Calls("aten::sum.IntList_out") || graph.OutputDType(sum) != PTERUN_FLOAT32) continue;
    const ValueId terms = sum.input("self");
    const int source = graph.DefinitionInBlockOf(index, terms);
    if (source < 0 || graph.reads(terms) != 1 || graph.DTypeOf(terms) != PTERUN_FLOAT32) continue;
    const Node& product = graph.nodes[source];
    const bool squares = Squares(graph, product);
    if (!(squares || product.Calls("aten::mul.out")) || !graph.ReadsStableValues(product) ||
        graph.DTypeOf(product.input("self")) != PTERUN_FLOAT32) {
      continue;
    }
    if (!squares) {
      WriteAsProduct(graph, sum, product);
    } else if (sum_of_squares) {
      sum = graph.CallFor(sum, sum_of_squares,
                          {{"self", product.input("self")},
                           {"dim", sum.input("dim")},
                           {"keepdim", sum.input("keepdim")}},
                          sum.outputs);
    }
  }
}

}  // namespace pterun::cpu
