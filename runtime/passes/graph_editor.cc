#include "runtime/passes/graph_editor.h"

#include "runtime/registry/registry.h"

namespace pterun {
namespace {

using Role = Value::Role;

template <typename... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  Throw(PTERUN_ERROR_INPUT, parts...);
}

}  // namespace

GraphEditor::GraphEditor(Graph& graph, pterun_precision precision)
    : pterun_graph(graph, User::kPass),
      precision_(precision),
      usage_(graph),
      first_new_value_(ValueId(graph.values.size())) {
  for (const Graph::Output& output : graph.outputs) {
    if (std::ranges::is_sorted(output.order)) row_major_outputs_.insert(output.value);
  }
}

pterun_graph_info GraphEditor::Info() const { return {0, graph_.nodes.size(), precision_}; }

Node& GraphEditor::NodeAt(size_t index) {
  if (index >= graph_.nodes.size()) Refuse("there is no node ", index);
  return graph_.nodes[index];
}

Node& GraphEditor::CallAt(size_t index) {
  Node& node = NodeAt(index);
  if (node.kind != Node::Kind::kCall && node.kind != Node::Kind::kRemoved) {
    Refuse("node ", index, " is control flow, which a pass cannot change");
  }
  return node;
}

pterun_node GraphEditor::GetNode(size_t index) {
  const Node& node = NodeAt(index);
  return {.struct_size = 0,
          .op = node.kind == Node::Kind::kCall ? &node.definition() : nullptr,
          .inputs = node.inputs.data(),
          .input_count = node.inputs.size(),
          .outputs = node.outputs.data(),
          .output_count = node.outputs.size(),
          .instruction = node.instruction,
          .block = usage_.block(int(index))};
}

pterun_value_description GraphEditor::Describe(ValueId id) {
  const Value& value = At(id);
  pterun_value_description description{};
  description.kind = value.kind();
  description.definition = -1;
  description.sole_reader = -1;
  description.declaration.rank = -1;
  if (value.kind() == PTERUN_KIND_LIST) {
    description.items = value.items.data();
    description.item_count = value.items.size();
    return description;
  }
  description.is_constant = value.role == Role::kConstant;
  description.is_stable = true;
  if (id < first_new_value_) {
    description.is_stable = usage_.IsStable(id);
    description.reads = usage_.reads(id);
    description.definition = usage_.Definition(id);
    description.sole_reader = usage_.SoleReader(id);
  }
  const TensorValue* tensor = value.tensor.get();
  if (!tensor) {
    if (description.is_constant) description.literal = value.literal;
    if (value.kind() == PTERUN_KIND_STRING) description.literal.as.string = value.string.c_str();
    return description;
  }
  description.is_row_major_output = row_major_outputs_.contains(id);
  description.declaration.dtype = tensor->dtype;
  if (tensor->shape) {
    description.declaration.rank = tensor->shape->sizes.size();
    description.declaration.is_dynamic = tensor->shape->is_dynamic;
    std::ranges::copy(tensor->shape->sizes, description.declaration.sizes);
  }
  if (description.is_constant && tensor->storage) {
    description.data = tensor->storage->bytes().data() + tensor->byte_offset;
    std::ranges::copy(tensor->strides, description.strides);
  }
  return description;
}

void GraphEditor::CheckRead(ValueId id, bool is_mutated) {
  const Value& value = At(id);
  if (value.kind() == PTERUN_KIND_LIST) Refuse("a list holds a list");
  if (!value.tensor || value.role != Role::kConstant) return;
  if (!value.tensor->storage) Refuse("it reads value ", id, ", a constant that has been freed");
  if (is_mutated && Product(value.tensor->shape->sizes) > 0) Refuse("it writes to a constant");
}

Node GraphEditor::CheckedCall(const pterun_node& given) {
  const Operator* op = given.op ? OperatorRegistry().Find(given.op->name) : nullptr;
  if (!op) Refuse("it writes a call with no registered operator");
  if (given.input_count != op->input_count) {
    Refuse(op->name, " takes ", op->input_count, " arguments, but is given ", given.input_count);
  }
  Node node{.kind = Node::Kind::kCall,
            .op = op,
            .inputs = {given.inputs, given.inputs + given.input_count},
            .outputs = {given.outputs, given.outputs + given.output_count},
            .instruction = given.instruction};
  const auto check = [&] {
    // A shape rule writes its outputs' shapes while it still reads its inputs'.
    std::unordered_set<ValueId> tensors;
    bool reads_only_constants = true;
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      At(node.inputs[input]);
      graph_.ForEachLeaf(node.inputs[input], [&](ValueId id) {
        CheckRead(id, node.Mutates(input));
        if (graph_.tensor(id)) tensors.insert(id);
        reads_only_constants &= graph_.IsConstant(id);
      });
    }
    for (const ValueId id : node.outputs) {
      const Value& value = At(id);
      if (value.kind() == PTERUN_KIND_NONE) continue;
      if (value.role != Role::kComputed) Refuse("value ", id, " cannot be written");
      if (value.tensor && !tensors.insert(id).second) {
        Refuse("value ", id, " is an output and another argument of one call");
      }
    }
    wrote_call_on_constants_ |= reads_only_constants;
  };
  WithContext([&] { return op->name; }, check);
  has_changed_ = true;
  return node;
}

void GraphEditor::SetNode(size_t index, const pterun_node& node) {
  Node& place = CallAt(index);
  place = CheckedCall(node);
}

void GraphEditor::InsertNode(size_t before, const pterun_node& node) {
  if (before != graph_.nodes.size()) NodeAt(before);
  inserted_.emplace_back(before, CheckedCall(node));
}

void GraphEditor::RemoveNode(size_t index) {
  CallAt(index) = {};
  has_changed_ = true;
}

void GraphEditor::Finish() {
  if (!inserted_.empty()) {
    std::vector<std::vector<Node*>> ahead_of(graph_.nodes.size() + 1);
    for (auto& [before, node] : inserted_) ahead_of[before].push_back(&node);
    std::vector<Node> nodes;
    nodes.reserve(graph_.nodes.size() + inserted_.size());
    for (size_t index = 0; index < ahead_of.size(); ++index) {
      for (Node* node : ahead_of[index]) nodes.push_back(std::move(*node));
      if (index < graph_.nodes.size()) nodes.push_back(std::move(graph_.nodes[index]));
    }
    graph_.nodes = std::move(nodes);
  }
  if (has_changed_) CheckDefinitions();
}

// A file's number has a first value, so a loop may read it ahead of its definition.
void GraphEditor::CheckDefinitions() const {
  std::vector<bool> is_defined(graph_.values.size());
  for (const Node& node : graph_.nodes) {
    for (const ValueId id : node.outputs) {
      if (!graph_.tensor(id) && id < first_new_value_ && !usage_.IsStable(id)) {
        is_defined[id] = true;
      }
    }
  }
  const auto is_undefined = [&](ValueId id) {
    return graph_.values[id].role == Role::kComputed && !is_defined[id];
  };
  for (const Node& node : graph_.nodes) {
    graph_.ForEachRead(node, [&](ValueId id) {
      if (is_undefined(id)) Refuse(node.Describe(), " reads value ", id, " before it is defined");
    });
    for (const ValueId id : node.outputs) is_defined[id] = true;
  }
  for (size_t index = 0; index < graph_.outputs.size(); ++index) {
    if (is_undefined(graph_.outputs[index].value)) Refuse("nothing defines output ", index);
  }
}

}  // namespace pterun
