// One method, as the reader and backends write it, the passes rewrite it and the executor runs it.
//
// It is a list of nodes over numbered values. Most values are defined once and never change, and
// passes touch only those (see Usage). The rest are what files need beyond that: buffers that last
// between calls, tensors changed in place, loop counters and the results of branches.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/graph/node.h"
#include "runtime/graph/storage.h"
#include "runtime/support/tensor.h"

namespace pterun {

// A tensor's shape as the file states it. The executor holds every result to it.
struct DeclaredShape {
  Dims sizes;
  Dims order;
  bool is_dynamic = false;  // The sizes are upper bounds.

  bool IsRowMajor() const { return IsDense(DenseTensor(nullptr, PTERUN_UINT8, sizes, order)); }
};

struct TensorValue {
  DType dtype;
  // Absent when only the operator's shape rule knows. Exact for a constant.
  std::optional<DeclaredShape> shape;

  // A constant's elements.
  std::shared_ptr<Storage> storage{};
  Dims strides{};
  int64_t byte_offset = 0;

  // Which of Graph::states it lies in. Several values may be views of one.
  int state = -1;

  // Whether it lies in a device's own memory. Only placement sets it.
  bool on_device = false;
  // For an input that the device reads: another input, which is the same tensor there.
  ValueId twin = -1;
};

struct Value {
  enum class Role { kConstant, kInput, kComputed, kState };

  Role role = Role::kConstant;
  // The kind, and a number's value (for one that is computed, its value when a call starts).
  pterun_value literal{};
  std::string string{};
  std::vector<ValueId> items{};  // Of a list. They are never lists themselves.
  std::unique_ptr<TensorValue> tensor{};

  pterun_kind kind() const { return literal.kind; }
};

// A mutable buffer: a slot that each session fills with memory of its own. It starts as `initial`,
// or as zeros.
struct State {
  int64_t bytes = 0;
  std::shared_ptr<Storage> initial{};
  // Not empty if the program's other methods have it too, under this name.
  std::string shared_as{};
};

struct Graph {
  struct Output {
    ValueId value;
    Dims order;  // The layout that the caller gets.
  };

  std::string name;
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<std::string> input_names;  // For messages. Empty, or one for each input.
  std::vector<Output> outputs;
  std::vector<State> states;

  // These invalidate references to values, but not to a TensorValue.
  ValueId Add(Value value);
  ValueId AddNone() { return Add({}); }
  ValueId AddBool(bool flag) { return Add({.literal = {PTERUN_KIND_BOOL, {.boolean = flag}}}); }
  ValueId AddInt(int64_t number);
  ValueId AddDouble(double number);
  ValueId AddInts(DimSpan numbers);
  ValueId AddList(std::vector<ValueId> items);
  ValueId AddTensor(Value::Role role, TensorValue tensor);

  // Null unless the value is a tensor.
  const TensorValue* tensor(ValueId id) const { return values[id].tensor.get(); }
  bool IsNone(ValueId id) const { return values[id].kind() == PTERUN_KIND_NONE; }
  bool IsConstant(ValueId id) const;
  std::optional<double> ConstantNumber(ValueId id) const;

  // Calls visit(id) for the value, or for each item if it is a list.
  template <typename Visit>
  void ForEachLeaf(ValueId id, const Visit& visit) const {
    if (values[id].kind() != PTERUN_KIND_LIST) return visit(id);
    for (const ValueId item : values[id].items) visit(item);
  }
  template <typename Visit>
  void ForEachRead(const Node& node, const Visit& visit) const {
    for (const ValueId input : node.inputs) ForEachLeaf(input, visit);
  }
};

}  // namespace pterun
