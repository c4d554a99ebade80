#include "pterun/plugin.h"
#include "runtime/device/host_copy.h"
#include "runtime/reader/graph_builder.h"
#include "runtime/registry/registry.h"
#include "runtime/support/value.h"

namespace pterun {
namespace {

GraphBuilder& BuilderOf(pterun_graph* graph) {
  if (graph->user != pterun_graph::User::kBackend) {
    Throw(PTERUN_ERROR_INPUT, "only a backend may read the program's data or append a call");
  }
  return *static_cast<GraphBuilder*>(graph);
}

TensorValue Declared(const pterun_declaration& declaration) {
  ElementSize(declaration.dtype);
  if (declaration.rank < 0 || declaration.rank > PTERUN_MAX_RANK) {
    Throw(PTERUN_ERROR_INPUT, "a tensor cannot have ", declaration.rank, " axes");
  }
  const Dims sizes(DimSpan(declaration.sizes, declaration.rank));
  CheckedProduct(sizes);
  return {declaration.dtype,
          DeclaredShape{sizes, Dims::Iota(sizes.size()), declaration.is_dynamic}};
}

ValueId AddRowMajorConstant(Graph& graph, DType dtype, const Dims& sizes,
                            std::shared_ptr<Storage> storage) {
  return graph.AddTensor(Value::Role::kConstant,
                         {.dtype = dtype,
                          .shape = DeclaredShape{sizes, Dims::Iota(sizes.size())},
                          .storage = std::move(storage),
                          .strides = DenseStrides(sizes)});
}

ValueId BorrowConstant(GraphBuilder& builder, const TensorValue& declared, ByteSpan bytes) {
  const Dims& sizes = declared.shape->sizes;
  const size_t size = Product(sizes) * ElementSize(declared.dtype);
  if (size > bytes.size()) Malformed("a constant needs ", size, " bytes, but has ", bytes.size());
  if (uintptr_t(bytes.data()) % ElementSize(declared.dtype) != 0) {
    Malformed("a constant is not aligned");
  }
  return AddRowMajorConstant(builder.graph(), declared.dtype, sizes,
                             size == 0
                                 ? std::make_shared<Storage>(Buffer(0))
                                 : builder.Borrow(builder.program().Locate(bytes.first(size))));
}

ValueId AddConstantTensor(Graph& graph, const Tensor& tensor) {
  const Dims sizes(Sizes(tensor));
  Buffer buffer(CheckedProduct(sizes) * ElementSize(tensor.dtype));
  CopyTensor(DenseTensor(buffer.data(), tensor.dtype, sizes), tensor);
  return AddRowMajorConstant(graph, tensor.dtype, sizes,
                             std::make_shared<Storage>(std::move(buffer)));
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

pterun_error* pterun_graph_describe_tensor(pterun_graph* graph, pterun_value_id id,
                                           pterun_declaration* declaration, int64_t* dim_order) {
  return Guard([&] {
    const pterun::TensorValue* tensor = graph->At(id).tensor.get();
    if (!tensor || !tensor->shape) pterun::Malformed("value ", id, " is not a declared tensor");
    const pterun::DeclaredShape& shape = *tensor->shape;
    *declaration = {tensor->dtype, shape.sizes.size(), shape.is_dynamic, {}};
    std::ranges::copy(shape.sizes, declaration->sizes);
    std::ranges::copy(shape.order, dim_order);
  });
}

pterun_error* pterun_graph_find_data(pterun_graph* graph, const char* key, const void** bytes,
                                     size_t* size) {
  return Guard([&] {
    const pterun::ByteSpan found = BuilderOf(graph).program().NamedData(key);
    *bytes = found.data();
    *size = found.size();
  });
}

pterun_error* pterun_graph_borrow_constant(pterun_graph* graph,
                                           const pterun_declaration* declaration, const void* bytes,
                                           size_t size, pterun_value_id* id) {
  return Guard([&] {
    *id = pterun::BorrowConstant(BuilderOf(graph), pterun::Declared(*declaration),
                                 {static_cast<const std::byte*>(bytes), size});
  });
}

pterun_error* pterun_graph_add_constant(pterun_graph* graph, const pterun_value* value,
                                        pterun_value_id* id) {
  return Guard([&] { *id = pterun::AddConstant(graph->graph(), *value); });
}

pterun_error* pterun_graph_add_list(pterun_graph* graph, const pterun_value_id* items, size_t count,
                                    pterun_value_id* id) {
  return Guard([&] {
    for (size_t i = 0; i < count; ++i) graph->At(items[i]);
    *id = graph->graph().AddList({items, items + count});
  });
}

pterun_error* pterun_graph_add_tensor(pterun_graph* graph, pterun_dtype dtype,
                                      pterun_value_id* id) {
  return Guard([&] {
    pterun::ElementSize(dtype);
    *id = graph->graph().AddTensor(pterun::Value::Role::kComputed, {dtype, std::nullopt});
  });
}

pterun_error* pterun_graph_add_declared_tensor(pterun_graph* graph,
                                               const pterun_declaration* declaration,
                                               pterun_value_id* id) {
  return Guard([&] {
    *id = graph->graph().AddTensor(pterun::Value::Role::kComputed, pterun::Declared(*declaration));
  });
}

pterun_error* pterun_graph_add_number(pterun_graph* graph, pterun_kind kind, pterun_value_id* id) {
  return Guard([&] {
    if (!pterun::IsNumber(kind)) {
      pterun::Throw(PTERUN_ERROR_INPUT, "a number cannot be ", pterun::KindName(kind));
    }
    *id = graph->graph().Add({.role = pterun::Value::Role::kComputed, .literal = {kind, {}}});
  });
}

pterun_error* pterun_graph_add_call(pterun_graph* graph, const char* operator_name,
                                    const pterun_value_id* inputs, size_t input_count,
                                    const pterun_value_id* outputs, size_t output_count) {
  return Guard([&] {
    BuilderOf(graph).AddCall(operator_name, {inputs, input_count}, {outputs, output_count});
  });
}
