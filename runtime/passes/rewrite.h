// Helpers for passes that recognize ATen calls and write new ones.
#pragma once

#include "runtime/graph/usage.h"
#include "runtime/registry/registry.h"

namespace pterun {

inline constexpr char kAtenConvolution[] = "aten::convolution.out";
namespace aten_convolution {
enum { kInput, kWeight, kBias, kStride, kPadding, kDilation, kTransposed, kOutputPadding, kGroups };
}

// The declared shape of a float32 tensor, or null for any other value.
inline const DeclaredShape* FloatShape(const Graph& graph, ValueId id) {
  const TensorValue* tensor = graph.tensor(id);
  return tensor && tensor->dtype == PTERUN_FLOAT32 && tensor->shape ? &*tensor->shape : nullptr;
}

inline bool HasOneFloatOutput(const Graph& graph, const Node& node) {
  return node.outputs.size() == 1 && FloatShape(graph, node.outputs[0]);
}

// A float32 convolution that is not transposed.
inline bool IsPlainConvolution(const Graph& graph, const Node& node) {
  if (!node.Calls(kAtenConvolution) || !HasOneFloatOutput(graph, node)) return false;
  const Value& transposed = graph.values[node.inputs[aten_convolution::kTransposed]];
  return FloatShape(graph, node.inputs[aten_convolution::kWeight]) &&
         transposed.role == Value::Role::kConstant && transposed.kind() == PTERUN_KIND_BOOL &&
         !transposed.literal.as.boolean;
}

inline ValueId AddFloatTensor(Graph& graph, std::optional<DeclaredShape> shape = std::nullopt) {
  return graph.AddTensor(Value::Role::kComputed, {PTERUN_FLOAT32, shape});
}

// A call that messages attribute to the same instruction as `origin`.
inline Node CallFor(const Node& origin, const pterun_operator* op, std::vector<ValueId> inputs,
                    std::vector<ValueId> outputs) {
  return {Node::Kind::kCall, op, std::move(inputs), std::move(outputs), -1, origin.instruction};
}

}  // namespace pterun
