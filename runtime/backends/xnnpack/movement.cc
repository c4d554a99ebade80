// Nodes that rearrange, pick or join elements.

#include "runtime/backends/xnnpack/nodes.h"

namespace pterun::xnnpack {
namespace {

// Writes `function` of the input, with no conversion if the output is stored as the input is.
template <typename Table, typename Function>
void Move(const Node& node, const Table& table, const Function& function) {
  Values& values = node.values;
  if (!node.is_bounded() && values.AreStoredAlike(table.input_id(), table.output_id())) {
    return values.Store(table.output_id(), function(values.Stored(table.input_id())));
  }
  node.Finish(table.output_id(), function(values.Read(table.input_id())));
}

// A list with a number for each of the operand's axes, in the order of its term.
Dims ByTermAxis(const flatbuffers::Vector<uint32_t>* list, const Operand& operand) {
  const Dims numbers = ReadDims(list);
  if (numbers.size() != operand.rank()) {
    Malformed(numbers, " is not one number for each of ", operand.rank(), " axes");
  }
  Dims ordered = numbers;
  for (int axis = 0; axis < numbers.size(); ++axis) ordered[operand.axes[axis]] = numbers[axis];
  return ordered;
}

}  // namespace

void Copy(const Node& node) {
  Move(node, node.table<xnn::_XNNNode1x1>(), [](const Operand& x) { return x; });
}

void Transpose(const Node& node) {
  const auto& table = node.table<xnn::XNNStaticTranspose>();
  Move(node, table, [&](const Operand& x) {
    // The model may have had a contiguous() here, which lowering drops and as_strided depends on.
    // This copy tells the reader so, and the passes remove it.
    const Operand y = x.Transposed(ReadDims(table.perm()));
    return y.With(node.graph.Map("dim_order_ops::_clone_dim_order.out", y.term, {false, y.axes}));
  });
}

void Reshape(const Node& node) {
  const auto& table = node.table<xnn::XNNStaticReshape>();
  Dims sizes = ReadDims(table.new_shape());
  if (std::ranges::count(sizes, 0) > 1) Malformed("shape ", sizes, " leaves several sizes open");
  std::ranges::replace(sizes, 0, -1);
  Move(node, table,
       [&](const Operand& x) { return node.graph.Reshape(node.graph.Arrange(x), sizes); });
}

void Slice(const Node& node) {
  const auto& table = node.table<xnn::XNNStaticSlice>();
  Move(node, table, [&](const Operand& x) {
    const Dims offsets = ByTermAxis(table.offsets(), x), lengths = ByTermAxis(table.sizes(), x);
    Term term = x.term;
    for (int axis = 0; axis < x.rank(); ++axis) {
      Dims sizes = term.sizes;
      // A length of 0 takes the rest of the axis.
      const int64_t start = offsets[axis],
                    end = lengths[axis] ? start + lengths[axis] : sizes[axis];
      if (start > end || end > sizes[axis]) {
        Malformed("an axis of ", sizes[axis], " has no slice from ", start, " to ", end);
      }
      if (end - start == sizes[axis]) continue;
      sizes[axis] = end - start;
      term = node.graph.Call("aten::slice_copy.Tensor_out", {term, axis, start, end, 1}, term.dtype,
                             sizes);
    }
    return x.With(term);
  });
}

void Pad(const Node& node) {
  const auto& table = node.table<xnn::XNNStaticConstantPad>();
  Values& values = node.values;
  const auto pad = [&](const Operand& x, double value) {
    return x.With(node.graph.Pad(x.term, ByTermAxis(table.pre_paddings(), x),
                                 ByTermAxis(table.post_paddings(), x), value));
  };
  if (const xnn::PerTensorQuant* int8 = node.KeptAsInt8(table.input_id(), table.output_id());
      int8 && table.padding_value() == 0) {
    return values.Store(table.output_id(),
                        pad(values.Stored(table.input_id()), int8->zero_point()));
  }
  node.Finish(table.output_id(), pad(values.Read(table.input_id()), table.padding_value()));
}

void Concatenate(const Node& node, int count) {
  const auto& table = node.table<xnn::_XNNCat>();
  const uint32_t ids[] = {table.input1_id(), table.input2_id(), table.input3_id(),
                          table.input4_id(), table.input5_id()};
  const Operand first = node.values.Read(ids[0]);
  if (table.axis() >= uint32_t(first.rank())) {
    Malformed("it joins along axis ", table.axis(), " of ", first.rank());
  }
  const int64_t axis = first.axes[table.axis()];
  Arguments parts;
  Dims sizes = first.term.sizes;
  sizes[axis] = 0;
  for (const uint32_t id : std::span(ids, count)) {
    const Term part = node.graph.Arrange(node.values.Read(id), first.axes);
    sizes[axis] += part.sizes[axis];
    parts.emplace_back(part);
  }
  node.Finish(table.output_id(),
              first.With(node.graph.Call("aten::cat.out", {parts, axis}, PTERUN_FLOAT32, sizes)));
}

}  // namespace pterun::xnnpack
