#include "pterun/plugin.h"
#include "runtime/executor/copy.h"
#include "runtime/reader/graph_builder.h"
#include "runtime/registry/registry.h"
#include "runtime/support/value.h"

namespace pterun {
namespace {

GraphBuilder& BuilderOf(pterun_graph* graph) { return *static_cast<GraphBuilder*>(graph); }

ValueId AddConstantTensor(Graph& graph, const Tensor& tensor) {
  const Dims sizes(Sizes(tensor));
  Buffer buffer(CheckedProduct(sizes) * ElementSize(tensor.dtype));
  CopyTensor(DenseTensor(buffer.data(), tensor.dtype, sizes), tensor);
  return graph.AddTensor(Value::Role::kConstant,
                         {.dtype = tensor.dtype,
                          .shape = DeclaredShape{sizes, Dims::Iota(sizes.size())},
                          .storage = std::make_shared<Storage>(std::move(buffer)),
                          .strides = DenseStrides(sizes)});
}

ValueId AddConstant(Graph& graph, const pterun_value& value) {
  if (value.kind == PTERUN_KIND_TENSOR) return AddConstantTensor(graph, *value.as.tensor);
  if (value.kind == PTERUN_KIND_STRING) {
    return graph.Add({.literal = {PTERUN_KIND_STRING, {}}, .string = value.as.string});
  }
  if (value.kind != PTERUN_KIND_NONE && !IsNumber(value.kind)) {
    Throw(PTERUN_ERROR_INPUT, "a constant cannot be ", KindName(value.kind));
  }
  return graph.Add({.literal = value});
}

}  // namespace
}  // namespace pterun

using pterun::BuilderOf;
using pterun::Guard;

pterun_error* pterun_register_backend(const pterun_backend* declaration) {
  return Guard([&] { pterun::BackendRegistry().Add(*declaration); });
}

pterun_error* pterun_graph_add_constant(pterun_graph* graph, const pterun_value* value,
                                        pterun_value_id* id) {
  return Guard([&] { *id = pterun::AddConstant(BuilderOf(graph).graph(), *value); });
}

pterun_error* pterun_graph_add_list(pterun_graph* graph, const pterun_value_id* items, size_t count,
                                    pterun_value_id* id) {
  return Guard([&] {
    for (size_t i = 0; i < count; ++i) BuilderOf(graph).At(items[i]);
    *id = BuilderOf(graph).graph().AddList({items, items + count});
  });
}

pterun_error* pterun_graph_add_tensor(pterun_graph* graph, pterun_dtype dtype,
                                      pterun_value_id* id) {
  return Guard([&] {
    pterun::ElementSize(dtype);
    *id = BuilderOf(graph).graph().AddTensor(pterun::Value::Role::kComputed, {dtype, std::nullopt});
  });
}

pterun_error* pterun_graph_add_call(pterun_graph* graph, const char* operator_name,
                                    const pterun_value_id* inputs, size_t input_count,
                                    const pterun_value_id* outputs, size_t output_count) {
  return Guard([&] {
    BuilderOf(graph).AddCall(operator_name, {inputs, input_count}, {outputs, output_count});
  });
}
