// pterun/pass.h, with exceptions for errors and checked names for operators.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "pterun/pass.h"
#include "runtime/support/dims.h"
#include "runtime/support/dtype.h"
#include "runtime/support/operators.h"

namespace pterun::rewriting {

using ValueId = pterun_value_id;
using Operator = pterun_operator_definition;

// Null if this process lacks it.
const Operator* FindOperator(const Schema& schema);
inline const Operator* FindOperator(const OperatorName& name) {
  return FindOperator(static_cast<const Schema&>(name));
}

struct Node {
  const Operator* op = nullptr;  // Null for control flow, and once it is removed.
  std::vector<ValueId> inputs{};
  std::vector<ValueId> outputs{};
  int instruction = -1;

  // A literal names a standard operator. A device's own is a constant of its own NameIn.
  bool Calls(const OperatorName& name) const { return op && name.Is(op->name, inputs.size()); }
  template <const auto&... kTables>
  bool Calls(const NameIn<kTables...>& name) const {
    return op && name.Is(op->name, inputs.size());
  }
  bool Has(uint32_t traits) const { return op && (op->flags & traits); }
  // Whether it is a call whose outputs depend on its inputs alone, and that changes nothing else.
  bool IsPure() const;

  // These throw if its operator has no such argument.
  ValueId input(std::string_view name) const { return inputs[PositionOf(*op, name)]; }
  ValueId& input(std::string_view name) { return inputs[PositionOf(*op, name)]; }
};

struct Shape {
  Dims sizes;
  bool is_dynamic;  // The sizes are upper bounds.
};

// A copy of the nodes for a pass to change, and the values as they were when it began.
class Graph {
 public:
  explicit Graph(pterun_graph* handle);

  // Assign to one to replace it, and assign {} to remove it.
  std::vector<Node> nodes;
  // `place` is one of `nodes`.
  void InsertBefore(const Node& place, const Node& call);
  // Hands the changed nodes to the runtime.
  void Commit();

  bool allows_bfloat16() const { return precision_ == PTERUN_PRECISION_BF16; }

  // ---- Values ----

  bool IsNone(ValueId id) const;
  bool IsFalse(ValueId id) const;
  bool IsConstant(ValueId id) const;
  // Empty unless it is a list.
  const std::vector<ValueId>& Items(ValueId id) const;
  // Empty unless it is a string.
  std::string_view String(ValueId id) const;
  // A constant int or float.
  std::optional<double> Number(ValueId id) const;
  // The same, or the one element of a constant float32 tensor.
  std::optional<double> OneNumber(ValueId id) const;
  // The item of a list that lies `back` places before its last, if that is a constant number.
  std::optional<double> ItemFromEnd(ValueId list, size_t back) const;

  std::optional<DType> DTypeOf(ValueId id) const;
  // Null for a value that is no tensor, and for a tensor with no declared shape.
  const Shape* ShapeOf(ValueId id) const;
  // Empty unless it has a static shape.
  Dims StaticSizes(ValueId id) const;
  // Whether it is a constant that is expanded along its first axis.
  bool RepeatsAlongFirstAxis(ValueId id) const;
  // A float32 constant's elements, in memory's order. Empty unless they are dense.
  std::span<const float> Floats(ValueId id) const;
  // The dtype of the node's one output.
  std::optional<DType> OutputDType(const Node& node) const;

  // ---- Uses. See pterun_value_description. ----

  bool IsStable(ValueId id) const;
  bool ReadsStableValues(const Node& node) const;
  bool IsRowMajorOutput(ValueId id) const;
  int reads(ValueId id) const;
  // These give the index of a node, or -1.
  int SoleReader(ValueId id) const;
  int DefinitionInBlockOf(int node, ValueId id) const;

  // ---- New values and calls ----

  ValueId None();
  ValueId AddBool(bool flag);
  ValueId AddInt(int64_t number);
  ValueId AddDouble(double number);
  ValueId AddInts(DimSpan numbers);
  ValueId AddList(const std::vector<ValueId>& items);
  // Its shape is left to the operator.
  ValueId AddTensor(DType dtype);

  struct NamedInput {
    const char* name;
    ValueId id;
  };
  // The inputs that are not named are none. Messages attribute it to the instruction of `origin`.
  Node CallFor(const Node& origin, const Operator* op, std::initializer_list<NamedInput> inputs,
               std::vector<ValueId> outputs);
  // Inserts such a call before `place`, and gives its one new output.
  ValueId InsertCall(const Node& place, const Operator* op,
                     std::initializer_list<NamedInput> inputs, DType dtype);

 private:
  struct Value {
    pterun_value literal;
    bool is_constant;
    bool is_stable;
    int reads;
    int definition;
    int sole_reader;
    std::vector<ValueId> items{};
    std::string string{};

    std::optional<DType> dtype{};
    std::unique_ptr<Shape> shape{};
    const void* data = nullptr;
    int64_t first_stride = 0;
    bool is_dense = false;
    bool is_row_major_output = false;
  };

  const Value& At(ValueId id) const;
  ValueId AddConstant(const pterun_value& value);

  pterun_graph* const handle_;
  pterun_precision precision_;
  std::vector<int> blocks_;                   // By node.
  mutable std::deque<Value> described_;       // Those that have been asked about.
  mutable std::vector<const Value*> values_;  // The same, by id.
  std::optional<ValueId> none_;
};

template <void (*kRewrite)(Graph&)>
constexpr pterun_pass DeclarePass(const char* name, const char* device, pterun_pass_stage stage) {
  const auto run = [](pterun_graph* handle, void*) {
    return Guard([&] {
      Graph graph(handle);
      kRewrite(graph);
      graph.Commit();
    });
  };
  return {sizeof(pterun_pass), name, device, stage, run, nullptr};
}

}  // namespace pterun::rewriting
