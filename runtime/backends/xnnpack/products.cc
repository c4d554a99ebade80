// Nodes that multiply matrices.

#include "runtime/backends/xnnpack/nodes.h"

namespace pterun::xnnpack {
namespace {

Operand SwapLastAxes(const Operand& matrices) {
  if (matrices.rank() < 2) Malformed("shape ", matrices.term.sizes, " is not a matrix");
  Dims order = Dims::Iota(matrices.rank());
  std::iter_swap(order.end() - 1, order.end() - 2);
  return matrices.Transposed(order);
}

Dims WithLast(Dims sizes, int64_t last) {
  *(sizes.end() - 1) = last;
  return sizes;
}

// [..., K] by [K, N], in the calls that the exporter writes for an undelegated linear layer.
Term Linear(Builder& graph, const Term& input, const Term& weight,
            const std::optional<Term>& bias) {
  const int last = input.rank() - 1;
  const int64_t rows = Product(DimSpan(input.sizes).first(last)), columns = weight.sizes[1];
  const Term matrix =
      last == 1 ? input
                : graph.Reshape(input, {input.is_dynamic ? -1 : rows, graph.Size(input, last)},
                                {rows, input.sizes[last]});
  const Term product =
      bias ? graph.Call("aten::addmm.out", {*bias, matrix, weight, 1, 1}, PTERUN_FLOAT32,
                        {rows, columns})
           : graph.Call("aten::mm.out", {matrix, weight}, PTERUN_FLOAT32, {rows, columns});
  if (last == 1) return product;
  Arguments sizes;
  for (int axis = 0; axis < last; ++axis) sizes.push_back(graph.Size(input, axis));
  sizes.push_back(graph.Size(weight, 1));
  return graph.Reshape(product, sizes, WithLast(input.sizes, columns));
}

// torch.matmul, for operands of two or more axes.
Term Multiply(Builder& graph, const Operand& left, const Operand& right) {
  if (left.rank() < 2 || right.rank() < 2) {
    Malformed("it multiplies shape ", left.term.sizes, " by shape ", right.term.sizes);
  }
  if (right.rank() == 2) {
    const Term a = graph.Arrange(left);
    return Linear(graph, a, graph.Arrange(right), std::nullopt);
  }
  const int rank = std::max(left.rank(), right.rank());
  const Term a = graph.Arrange(graph.Raise(left, rank)),
             b = graph.Arrange(graph.Raise(right, rank));
  const auto multiply = [&](const Term& x, const Term& y) {
    return graph.Call("aten::bmm.out", {x, y}, PTERUN_FLOAT32, WithLast(x.sizes, y.sizes[2]));
  };
  if (rank == 3 && a.sizes[0] == b.sizes[0]) return multiply(a, b);

  struct Shape {
    void Append(Builder& graph, const Term& term, int axis) {
      sizes.push_back(graph.Size(term, axis));
      bounds.push_back(term.sizes[axis]);
    }
    Arguments sizes;
    Dims bounds;
  } batch;
  for (int axis = 0; axis < rank - 2; ++axis) batch.Append(graph, a.sizes[axis] == 1 ? b : a, axis);
  const auto stack = [&](const Term& x) {
    Shape full = batch, flat{{-1}, {CheckedProduct(batch.bounds)}};
    for (Shape* shape : {&full, &flat}) {
      shape->Append(graph, x, rank - 2);
      shape->Append(graph, x, rank - 1);
    }
    const Term expanded =
        graph.Call("aten::expand_copy.out", {x, full.sizes, false}, x.dtype, full.bounds);
    return graph.Reshape(expanded, flat.sizes, flat.bounds);
  };
  const Term stacked = stack(a);
  const Term product = multiply(stacked, stack(b));
  batch.Append(graph, a, rank - 2);
  batch.Append(graph, b, rank - 1);
  return graph.Reshape(product, batch.sizes, batch.bounds);
}

}  // namespace

std::optional<Term> ReadBias(const Node& node, uint32_t id) {
  if (id == kNoValue) return std::nullopt;
  const Term bias = node.graph.Arrange(node.values.Read(id));
  return bias.rank() == 1 ? bias : node.graph.Reshape(bias, Dims{-1});
}

void FullyConnected(const Node& node) {
  const auto& table = node.table<xnn::XNNFullyConnected>();
  Builder& graph = node.graph;
  Values& values = node.values;
  const bool is_transposed = table.flags() & kTransposeRight;
  const uint32_t input_id = table.input1_id();

  if (const Values::QuantizedWeight* weight = values.Quantized(table.filter_id(), is_transposed)) {
    const int64_t columns = weight->weight.sizes[0];
    const std::optional<Int8Layer> int8 = Int8Layer::Find(node, input_id, table.output_id());
    if (int8) {
      const Term input = graph.Arrange(values.Stored(input_id));
      Arguments inputs = int8->Inputs(input, *weight, table.bias_id());
      inputs.push_back(weight->depth);
      return values.Store(table.output_id(),
                          graph.Call("pterun::requantizing_linear", inputs, PTERUN_INT8,
                                     WithLast(input.sizes, columns)));
    }
    const int rounded_axes = values.RoundedAxes(input_id);
    const Operand stored = rounded_axes ? values.Stored(input_id) : values.Read(input_id);
    const Term input = graph.Cast(graph.Arrange(stored), PTERUN_FLOAT32);
    return values.Write(
        table.output_id(),
        graph.Call("pterun::quantized_weight_linear",
                   {input, weight->weight, weight->scales, ReadBias(node, table.bias_id()),
                    node.min(), node.max(), weight->depth, rounded_axes},
                   PTERUN_FLOAT32, WithLast(input.sizes, columns)));
  }
  const Term input = graph.Arrange(values.Read(input_id));
  const Term weight =
      graph.Arrange(values.Read(table.filter_id()), is_transposed ? Dims{0, 1} : Dims{1, 0});
  node.Finish(table.output_id(), Linear(graph, input, weight, ReadBias(node, table.bias_id())));
}

void BatchProduct(const Node& node) {
  const auto& table = node.table<xnn::_XNNNode2x1>();
  const Operand left = node.values.Read(table.input1_id());
  const Operand right = node.values.Read(table.input2_id());
  node.Finish(
      table.output_id(),
      Multiply(node.graph, left, table.flags() & kTransposeRight ? SwapLastAxes(right) : right));
}

// softmax((query * scale) key^T + mask) value
void Attention(const Node& node) {
  const auto& table = node.table<xnn::XNNScaledDotProductAttention>();
  Builder& graph = node.graph;
  const auto read = [&](uint32_t id) { return graph.Arrange(node.values.Read(id)); };
  const Term query = read(table.query_id());
  // Keys and values that all heads share lack the axis of heads, the third from the end.
  const auto read_by_head = [&](uint32_t id) {
    const Term term = read(id);
    if (term.rank() < 3 || term.rank() != query.rank() - 1) return term;
    Dims sizes = term.sizes;
    sizes.insert(term.rank() - 2, 1);
    return graph.Call("aten::unsqueeze_copy.out", {term, -3}, term.dtype, sizes);
  };
  const Term scaled = graph.Combine("aten::mul.out", query, read(table.scale_id()));
  Term scores = Multiply(graph, scaled, SwapLastAxes(read_by_head(table.key_id())));
  scores = graph.Combine("aten::add.out", scores, read(table.mask_id()), {1});
  const Term weights = graph.Map("aten::_softmax.out", scores, {-1, false});
  node.Finish(table.output_id(), Multiply(graph, weights, read_by_head(table.value_id())));
}

}  // namespace pterun::xnnpack
