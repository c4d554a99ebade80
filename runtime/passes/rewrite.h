// Helpers for passes that recognize ATen calls and write new ones.
#pragma once

#include "runtime/graph/usage.h"
#include "runtime/registry/registry.h"
#include "runtime/support/fused_operators.h"

namespace pterun {

inline constexpr char kAtenConvolution[] = "aten::convolution.out";
namespace aten_convolution {
enum { kInput, kWeight, kBias, kStride, kPadding, kDilation, kTransposed, kOutputPadding, kGroups };
}

inline bool IsView(const Node& node) {
  return node.Calls("aten::view_copy.out") || node.Calls("executorch_prim::et_view.default");
}

inline bool HasDType(const Graph& graph, ValueId id, DType dtype) {
  return graph.tensor(id) && graph.tensor(id)->dtype == dtype;
}

inline bool IsFalse(const Graph& graph, ValueId id) {
  const Value& value = graph.values[id];
  return graph.IsConstant(id) && value.kind() == PTERUN_KIND_BOOL && !value.literal.as.boolean;
}

// Null for a value that is no tensor, and for a backend's intermediate results.
inline const DeclaredShape* ShapeOf(const Graph& graph, ValueId id) {
  const TensorValue* tensor = graph.tensor(id);
  return tensor && tensor->shape ? &*tensor->shape : nullptr;
}

inline bool HasStaticShape(const Graph& graph, ValueId id, const Dims& sizes) {
  const DeclaredShape* shape = ShapeOf(graph, id);
  return shape && !shape->is_dynamic && shape->sizes == sizes;
}

// The dtype of the node's one output, if packed products can give it.
inline std::optional<DType> PackableOutput(const Graph& graph, const Node& node) {
  const TensorValue* tensor = node.outputs.size() == 1 ? graph.tensor(node.outputs[0]) : nullptr;
  return tensor && fused::IsPackable(tensor->dtype) ? std::optional(tensor->dtype) : std::nullopt;
}

// A constant number, or the one element of a constant float32 tensor.
inline std::optional<double> OneNumber(const Graph& graph, ValueId id) {
  const TensorValue* tensor = graph.tensor(id);
  if (!tensor) return graph.ConstantNumber(id);
  if (!graph.IsConstant(id) || tensor->dtype != PTERUN_FLOAT32 ||
      Product(tensor->shape->sizes) != 1) {
    return std::nullopt;
  }
  return *reinterpret_cast<const float*>(tensor->storage->bytes().data() + tensor->byte_offset);
}

// The item of a list that lies `back` places before its last, if that is a constant number.
inline std::optional<double> ItemFromEnd(const Graph& graph, ValueId list, size_t back) {
  const std::vector<ValueId>& items = graph.values[list].items;
  return back < items.size() ? graph.ConstantNumber(items[items.size() - 1 - back]) : std::nullopt;
}

inline ValueId AddFloatTensor(Graph& graph) {
  return graph.AddTensor(Value::Role::kComputed, {PTERUN_FLOAT32, std::nullopt});
}

// A call that messages attribute to the same instruction as `origin`.
inline Node CallFor(const Node& origin, const pterun_operator* op, std::vector<ValueId> inputs,
                    std::vector<ValueId> outputs) {
  return {Node::Kind::kCall, op, std::move(inputs), std::move(outputs), -1, origin.instruction};
}

}  // namespace pterun
