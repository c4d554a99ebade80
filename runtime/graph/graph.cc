#include "runtime/graph/graph.h"

namespace pterun {

ValueId Graph::Add(Value value) {
  values.push_back(std::move(value));
  return ValueId(values.size() - 1);
}

ValueId Graph::AddInt(int64_t number) {
  return Add({.literal = {PTERUN_KIND_INT, {.integer = number}}});
}

ValueId Graph::AddDouble(double number) {
  return Add({.literal = {PTERUN_KIND_DOUBLE, {.real = number}}});
}

ValueId Graph::AddInts(DimSpan numbers) {
  std::vector<ValueId> items;
  for (const int64_t number : numbers) items.push_back(AddInt(number));
  return AddList(std::move(items));
}

ValueId Graph::AddList(std::vector<ValueId> items) {
  return Add({.literal = {PTERUN_KIND_LIST, {}}, .items = std::move(items)});
}

ValueId Graph::AddTensor(Value::Role role, TensorValue tensor) {
  return Add({.role = role,
              .literal = {PTERUN_KIND_TENSOR, {}},
              .tensor = std::make_unique<TensorValue>(std::move(tensor))});
}

bool Graph::IsConstant(ValueId id) const {
  bool constant = true;
  ForEachLeaf(id, [&](ValueId leaf) { constant &= values[leaf].role == Value::Role::kConstant; });
  return constant;
}

std::optional<double> Graph::ConstantNumber(ValueId id) const {
  if (!IsConstant(id)) return std::nullopt;
  const pterun_value& literal = values[id].literal;
  if (literal.kind == PTERUN_KIND_INT) return double(literal.as.integer);
  if (literal.kind == PTERUN_KIND_DOUBLE) return literal.as.real;
  return std::nullopt;
}

}  // namespace pterun
