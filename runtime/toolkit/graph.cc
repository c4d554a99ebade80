#include "runtime/toolkit/graph.h"

#include <cstring>

#include "runtime/support/tensor.h"

namespace pterun::rewriting {
namespace {

template <typename Struct>
Struct Sized() {
  Struct zeroed{};
  zeroed.struct_size = sizeof(Struct);
  return zeroed;
}

pterun_node ReadNode(pterun_graph* graph, size_t index) {
  auto node = Sized<pterun_node>();
  Check(pterun_graph_get_node(graph, index, &node));
  return node;
}

Node Copied(const pterun_node& node) {
  if (!node.op) return {};
  return {node.op,
          {node.inputs, node.inputs + node.input_count},
          {node.outputs, node.outputs + node.output_count},
          node.instruction};
}

bool IsUnchanged(const Node& node, const pterun_node& old) {
  if (!node.op || node.op != old.op) return node.op == old.op;
  return node.instruction == old.instruction &&
         std::ranges::equal(node.inputs, std::span(old.inputs, old.input_count)) &&
         std::ranges::equal(node.outputs, std::span(old.outputs, old.output_count));
}

pterun_node Borrowed(const Node& node) {
  return {sizeof(pterun_node), node.op,
          node.inputs.data(),  node.inputs.size(),
          node.outputs.data(), node.outputs.size(),
          node.instruction,    0};
}

}  // namespace

const Operator* FindOperator(const Schema& schema) {
  const Operator* op;
  // The name has been checked, so an error means that this build leaves the operator out.
  pterun_error_free(pterun_find_operator(schema.name, &op));
  return op && CountArguments(op->arguments) == CountArguments(schema.arguments) ? op : nullptr;
}

bool Node::IsPure() const {
  return op && !Has(traits::kImpure) && !std::strchr(op->arguments, '!');
}

Graph::Graph(pterun_graph* handle) : handle_(handle) {
  auto info = Sized<pterun_graph_info>();
  Check(pterun_graph_get_info(handle, &info));
  precision_ = info.precision;
  nodes.reserve(info.node_count);
  for (size_t index = 0; index < info.node_count; ++index) {
    const pterun_node node = ReadNode(handle, index);
    nodes.push_back(Copied(node));
    blocks_.push_back(node.block);
  }
}

void Graph::InsertBefore(const Node& place, const Node& call) {
  const pterun_node node = Borrowed(call);
  Check(pterun_graph_insert_node(handle_, &place - nodes.data(), &node));
}

void Graph::Commit() {
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (IsUnchanged(nodes[index], ReadNode(handle_, index))) continue;
    const pterun_node node = Borrowed(nodes[index]);
    if (node.op) {
      Check(pterun_graph_set_node(handle_, index, &node));
    } else {
      Check(pterun_graph_remove_node(handle_, index));
    }
  }
}

const Graph::Value& Graph::At(ValueId id) const {
  if (size_t(id) < values_.size() && values_[id]) return *values_[id];
  auto given = Sized<pterun_value_description>();
  Check(pterun_graph_describe_value(handle_, id, &given));
  Value* value = &described_.emplace_back(Value{{given.kind, given.literal.as},
                                                given.is_constant,
                                                given.is_stable,
                                                given.reads,
                                                given.definition,
                                                given.sole_reader});
  if (given.kind == PTERUN_KIND_STRING) value->string = given.literal.as.string;
  if (given.kind == PTERUN_KIND_LIST) {
    value->items.assign(given.items, given.items + given.item_count);
  }
  if (given.kind == PTERUN_KIND_TENSOR) {
    const pterun_declaration& declared = given.declaration;
    value->dtype = declared.dtype;
    if (declared.rank >= 0) {
      value->shape =
          std::make_unique<Shape>(DimSpan(declared.sizes, declared.rank), declared.is_dynamic);
    }
    value->is_row_major_output = given.is_row_major_output;
    value->data = given.data;
    value->first_stride = given.strides[0];
    if (given.data) {
      const Tensor tensor = StridedTensor(nullptr, declared.dtype, value->shape->sizes,
                                          DimSpan(given.strides, declared.rank));
      value->is_dense = IsDense(tensor, MemoryOrder(tensor));
    }
  }
  if (size_t(id) >= values_.size()) values_.resize(id + 1);
  values_[id] = value;
  return *value;
}

std::span<const float> Graph::Floats(ValueId id) const {
  const Value& value = At(id);
  if (value.dtype != PTERUN_FLOAT32 || !value.is_dense) return {};
  return {static_cast<const float*>(value.data), size_t(Product(value.shape->sizes))};
}

bool Graph::IsNone(ValueId id) const { return At(id).literal.kind == PTERUN_KIND_NONE; }

bool Graph::IsFalse(ValueId id) const {
  const Value& value = At(id);
  return value.is_constant && value.literal.kind == PTERUN_KIND_BOOL && !value.literal.as.boolean;
}

bool Graph::IsConstant(ValueId id) const {
  if (At(id).literal.kind != PTERUN_KIND_LIST) return At(id).is_constant;
  return std::ranges::all_of(Items(id), [&](ValueId item) { return At(item).is_constant; });
}

const std::vector<ValueId>& Graph::Items(ValueId id) const { return At(id).items; }

std::string_view Graph::String(ValueId id) const { return At(id).string; }

std::optional<double> Graph::Number(ValueId id) const {
  const Value& value = At(id);
  if (!value.is_constant) return std::nullopt;
  if (value.literal.kind == PTERUN_KIND_INT) return double(value.literal.as.integer);
  if (value.literal.kind == PTERUN_KIND_DOUBLE) return value.literal.as.real;
  return std::nullopt;
}

std::optional<double> Graph::OneNumber(ValueId id) const {
  const Value& value = At(id);
  if (value.data && value.dtype == PTERUN_FLOAT32 && Product(value.shape->sizes) == 1) {
    return *static_cast<const float*>(value.data);
  }
  return Number(id);
}

std::optional<double> Graph::ItemFromEnd(ValueId list, size_t back) const {
  const std::vector<ValueId>& items = Items(list);
  return back < items.size() ? Number(items[items.size() - 1 - back]) : std::nullopt;
}

std::optional<DType> Graph::DTypeOf(ValueId id) const { return At(id).dtype; }

const Shape* Graph::ShapeOf(ValueId id) const { return At(id).shape.get(); }

Dims Graph::StaticSizes(ValueId id) const {
  const Shape* shape = ShapeOf(id);
  return shape && !shape->is_dynamic ? shape->sizes : Dims();
}

bool Graph::RepeatsAlongFirstAxis(ValueId id) const {
  return At(id).data && At(id).first_stride == 0;
}

std::optional<DType> Graph::OutputDType(const Node& node) const {
  return node.outputs.size() == 1 ? DTypeOf(node.outputs[0]) : std::nullopt;
}

bool Graph::IsStable(ValueId id) const {
  if (At(id).literal.kind != PTERUN_KIND_LIST) return At(id).is_stable;
  return std::ranges::all_of(Items(id), [&](ValueId item) { return At(item).is_stable; });
}

bool Graph::ReadsStableValues(const Node& node) const {
  return std::ranges::all_of(node.inputs, [&](ValueId id) { return IsStable(id); });
}

bool Graph::IsRowMajorOutput(ValueId id) const { return At(id).is_row_major_output; }

int Graph::reads(ValueId id) const { return At(id).reads; }

int Graph::SoleReader(ValueId id) const { return At(id).sole_reader; }

int Graph::DefinitionInBlockOf(int node, ValueId id) const {
  const int definition = At(id).definition;
  return definition >= 0 && blocks_[definition] == blocks_[node] ? definition : -1;
}

ValueId Graph::AddConstant(const pterun_value& value) {
  ValueId id;
  Check(pterun_graph_add_constant(handle_, &value, &id));
  return id;
}

ValueId Graph::None() {
  if (!none_) none_ = AddConstant({});
  return *none_;
}

ValueId Graph::AddBool(bool flag) { return AddConstant({PTERUN_KIND_BOOL, {.boolean = flag}}); }

ValueId Graph::AddInt(int64_t number) {
  return AddConstant({PTERUN_KIND_INT, {.integer = number}});
}

ValueId Graph::AddDouble(double number) {
  return AddConstant({PTERUN_KIND_DOUBLE, {.real = number}});
}

ValueId Graph::AddInts(DimSpan numbers) {
  std::vector<ValueId> items;
  for (const int64_t number : numbers) items.push_back(AddInt(number));
  return AddList(items);
}

ValueId Graph::AddList(const std::vector<ValueId>& items) {
  ValueId id;
  Check(pterun_graph_add_list(handle_, items.data(), items.size(), &id));
  return id;
}

ValueId Graph::AddTensor(DType dtype) {
  ValueId id;
  Check(pterun_graph_add_tensor(handle_, dtype, &id));
  return id;
}

Node Graph::CallFor(const Node& origin, const Operator* op,
                    std::initializer_list<NamedInput> inputs, std::vector<ValueId> outputs) {
  Node call{op, std::vector(CountArguments(op->arguments), None()), std::move(outputs),
            origin.instruction};
  for (const auto& [name, id] : inputs) call.input(name) = id;
  return call;
}

ValueId Graph::InsertCall(const Node& place, const Operator* op,
                          std::initializer_list<NamedInput> inputs, DType dtype) {
  const ValueId result = AddTensor(dtype);
  InsertBefore(place, CallFor(place, op, inputs, {result}));
  return result;
}

}  // namespace pterun::rewriting
