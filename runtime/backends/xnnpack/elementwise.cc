// Nodes that keep their input's shape. They work in whatever order its axes are in.

#include "runtime/backends/xnnpack/nodes.h"

namespace pterun::xnnpack {
namespace {

// Writes `function` of the input's term, for any table that has an input and an output.
template <typename Table = xnn::_XNNNode1x1, typename Function>
void Apply(const Node& node, const Function& function) {
  const Table& table = node.table<Table>();
  const Operand input = node.values.Read(table.input_id());
  node.Finish(table.output_id(), input.With(function(input.term)));
}

// The same for two inputs that broadcast, with their axes in the order of the larger one.
template <typename Function>
void ApplyToPair(const Node& node, const Function& function) {
  const auto& table = node.table<xnn::_XNNNode2x1>();
  const Operand a = node.values.Read(table.input1_id()), b = node.values.Read(table.input2_id());
  const auto weight = [](const Operand& x) { return std::pair(x.rank(), Product(x.term.sizes)); };
  const Dims& axes = weight(a) >= weight(b) ? a.axes : b.axes;
  const auto arrange = [&](const Operand& x) {
    if (Product(x.term.sizes) == 1) return x.term;
    if (axes == Dims::Iota(axes.size())) return node.graph.Arrange(x);
    return node.graph.Arrange(node.graph.Raise(x, axes.size()), axes);
  };
  const Term first = arrange(a), second = arrange(b);
  node.Finish(table.output_id(), {function(first, second), axes});
}

}  // namespace

void Unary(const Node& node, const OperatorName& name, Arguments others) {
  Apply(node, [&](const Term& x) { return node.graph.Map(name, x, others); });
}

void Binary(const Node& node, const OperatorName& name, Arguments others) {
  ApplyToPair(node,
              [&](const Term& a, const Term& b) { return node.graph.Combine(name, a, b, others); });
}

void Add(const Node& node) {
  if (!AddInt8(node)) Binary(node, "aten::add.out", {1});
}

void Clamp(const Node& node) {
  if (!ClampInt8(node)) Apply(node, [](const Term& x) { return x; });
}

void Convert(const Node& node) {
  const DType dtype = node.values.StoredDType(node.table<xnn::_XNNNode1x1>().output_id());
  Apply(node, [&](const Term& x) { return IsFloating(dtype) ? node.graph.Cast(x, dtype) : x; });
}

void Elu(const Node& node) {
  Apply<xnn::XNNELU>(node, [&](const Term& x) {
    return node.graph.Map("aten::elu.out", x, {node.table<xnn::XNNELU>().alpha(), 1, 1});
  });
}

void Hardswish(const Node& node) {
  Apply(node, [&](const Term& x) {
    Builder& graph = node.graph;
    const Term gate =
        graph.Map("aten::clamp.out", graph.Map("aten::add.Scalar_out", x, {3, 1}), {0, 6});
    return graph.Map("aten::div.Scalar_out", graph.Combine("aten::mul.out", x, gate), {6});
  });
}

void LeakyRelu(const Node& node) {
  Apply<xnn::XNNLeakyReLU>(node, [&](const Term& x) {
    return node.graph.Map("aten::leaky_relu.out", x,
                          {node.table<xnn::XNNLeakyReLU>().negative_slope()});
  });
}

void Prelu(const Node& node) {
  ApplyToPair(node, [&](const Term& x, const Term& slope) {
    Builder& graph = node.graph;
    const Term is_positive = graph.Call("aten::gt.Scalar_out", {x, 0}, PTERUN_BOOL, x.sizes);
    const Term scaled = graph.Combine("aten::mul.out", x, slope);
    return graph.Call("aten::where.self_out", {is_positive, x, scaled}, x.dtype, scaled.sizes);
  });
}

void Softmax(const Node& node) {
  const auto& table = node.table<xnn::_XNNNode1x1>();
  const Term input = node.graph.Arrange(node.values.Read(table.input_id()));
  node.Finish(table.output_id(), node.graph.Map("aten::_softmax.out", input, {-1, false}));
}

}  // namespace pterun::xnnpack
