#include "runtime/executor/plan.h"

#include <map>

namespace pterun {

Plan::Plan(Graph graph, std::span<const Assignment> assignments, const Device& device)
    : device_(device), graph_(std::move(graph)), usage_(graph_) {
  for (const Assignment& assignment : assignments) instructions_.push_back({assignment});
  ResolveJumps();
  ChooseInference();
  FindChangingValues();
  FindNeededInputs();
  CountCpuOperators();
}

void Plan::ResolveJumps() {
  std::map<int, int> labels;
  for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
    if (graph_.nodes[index].kind == Node::Kind::kLabel) labels[graph_.nodes[index].label] = index;
  }
  for (size_t index = 0; index < graph_.nodes.size(); ++index) {
    if (graph_.nodes[index].kind != Node::Kind::kJumpIfFalse) continue;
    instructions_[index].jump_target = labels.at(graph_.nodes[index].label);
    has_jumps_ = true;
  }
}

void Plan::ChooseInference() {
  // Whether all that a shape rule may look at is known now: a number, or a tensor's layout.
  std::vector<bool> is_known(graph_.values.size());
  for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
    const Value& value = graph_.values[id];
    const bool is_input = value.role == Value::Role::kInput;
    is_known[id] = value.role == Value::Role::kConstant || value.role == Value::Role::kState ||
                   (is_input && value.tensor && !value.tensor->shape->is_dynamic);
  }
  std::vector<int> definitions(graph_.values.size());
  for (const Node& node : graph_.nodes) {
    for (const ValueId id : node.outputs) ++definitions[id];
  }
  const auto is_defined_once = [&](ValueId id) { return definitions[id] == 1; };

  for (size_t index = 0; index < graph_.nodes.size(); ++index) {
    const Node& node = graph_.nodes[index];
    if (node.kind != Node::Kind::kCall && node.kind != Node::Kind::kMove) continue;
    if (ShapeReadsData(graph_, node) || !std::ranges::all_of(node.outputs, is_defined_once))
      continue;
    Instruction& instruction = instructions_[index];
    bool reads_only_stable = true;
    graph_.ForEachRead(node, [&](ValueId id) {
      if (is_known[id]) return;
      instruction.varying_reads.push_back(id);
      reads_only_stable &= usage_.IsStable(id);
    });
    if (instruction.varying_reads.empty()) {
      instruction.inference = Inference::kOnce;
      for (const ValueId id : node.outputs) is_known[id] = graph_.tensor(id) != nullptr;
    } else if (reads_only_stable) {
      instruction.inference = Inference::kOnChange;
    }
  }
}

void Plan::FindChangingValues() {
  for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
    const Value& value = graph_.values[id];
    if (value.role == Value::Role::kState) state_values_.push_back(id);
    if (value.role == Value::Role::kComputed && !value.tensor && !usage_.IsStable(id)) {
      counters_.push_back(id);
    }
  }
  for (size_t index = 0; index < graph_.nodes.size(); ++index) {
    const Node& node = graph_.nodes[index];
    const auto note = [&](ValueId id) {
      instructions_[index].writes_state |= graph_.values[id].role == Value::Role::kState;
    };
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (node.Mutates(input)) graph_.ForEachLeaf(node.inputs[input], note);
    }
  }
}

void Plan::FindNeededInputs() {
  for (const ValueId id : graph_.inputs) {
    if (!graph_.tensor(id)) continue;
    input_tensors_.push_back(id);
    if (graph_.tensor(id)->twin >= 0) input_tensors_.push_back(graph_.tensor(id)->twin);
  }
  needs_elements_.resize(graph_.values.size());
  const auto need = [&](ValueId id) { needs_elements_[id] = true; };
  for (const Node& node : graph_.nodes) {
    if (!node.Has(traits::kReadsOnlyShapes)) graph_.ForEachRead(node, need);
    std::ranges::for_each(node.outputs, need);
  }
  for (const Graph::Output& output : graph_.outputs) need(output.value);
}

void Plan::CountCpuOperators() {
  std::map<std::string_view, size_t> calls;
  for (size_t index = 0; index < graph_.nodes.size(); ++index) {
    if (instructions_[index].assignment.is_fallback) ++calls[graph_.nodes[index].op->name];
  }
  for (const auto& [name, count] : calls) cpu_operators_.push_back({name.data(), count});
}

std::vector<NodeRange> Plan::Lifetimes() const {
  std::vector<NodeRange> lifetimes(graph_.values.size());
  int index = 0;
  const auto mention = [&](ValueId id) {
    if (lifetimes[id].first < 0) lifetimes[id].first = index;
    lifetimes[id].last = index;
  };
  std::ranges::for_each(input_tensors_, mention);
  for (; index < std::ssize(graph_.nodes); ++index) {
    graph_.ForEachRead(graph_.nodes[index], mention);
    std::ranges::for_each(graph_.nodes[index].outputs, mention);
  }
  for (const Graph::Output& output : graph_.outputs) mention(output.value);
  return lifetimes;
}

std::vector<NodeRange> Plan::EnclosingLoops() const {
  std::vector<NodeRange> loops;
  for (int node = 0; node < std::ssize(instructions_); ++node) {
    NodeRange loop{instructions_[node].jump_target, node};
    if (loop.first < 0 || loop.first > node) continue;
    for (; !loops.empty() && loops.back().last >= loop.first; loops.pop_back()) {
      loop.first = std::min(loop.first, loops.back().first);
    }
    loops.push_back(loop);
  }
  std::vector<NodeRange> enclosing(instructions_.size() + 1);
  for (const NodeRange& loop : loops) {
    std::fill(enclosing.begin() + loop.first, enclosing.begin() + loop.last + 1, loop);
  }
  return enclosing;
}

}  // namespace pterun
