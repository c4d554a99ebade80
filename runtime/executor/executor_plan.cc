// The half of Executor that runs at load.

#include <unordered_map>

#include "runtime/executor/executor.h"
#include "runtime/executor/memory_plan.h"

namespace pterun {
namespace {

struct NodeRange {
  int first = -1;
  int last = -1;
};

// For each node, the outermost loop around it, or an empty range. Overlapping loops count as one.
std::vector<NodeRange> EnclosingLoops(const std::vector<int>& jump_targets) {
  std::vector<NodeRange> loops;
  for (int node = 0; node < std::ssize(jump_targets); ++node) {
    NodeRange loop{jump_targets[node], node};
    if (loop.first < 0 || loop.first > node) continue;
    for (; !loops.empty() && loops.back().last >= loop.first; loops.pop_back()) {
      loop.first = std::min(loop.first, loops.back().first);
    }
    loops.push_back(loop);
  }
  std::vector<NodeRange> enclosing(jump_targets.size() + 1);
  for (const NodeRange& loop : loops) {
    std::fill(enclosing.begin() + loop.first, enclosing.begin() + loop.last + 1, loop);
  }
  return enclosing;
}

// From each value's first mention to its last. Outputs last until the node past the end.
std::vector<NodeRange> Lifetimes(const Graph& graph) {
  std::vector<NodeRange> lifetimes(graph.values.size());
  int index = 0;
  const auto mention = [&](ValueId id) {
    if (lifetimes[id].first < 0) lifetimes[id].first = index;
    lifetimes[id].last = index;
  };
  for (; index < std::ssize(graph.nodes); ++index) {
    graph.ForEachRead(graph.nodes[index], mention);
    std::ranges::for_each(graph.nodes[index].outputs, mention);
  }
  for (const Graph::Output& output : graph.outputs) mention(output.value);
  return lifetimes;
}

}  // namespace

Executor::Executor(const Graph& graph)
    : graph_(graph),
      usage_(graph),
      frame_(graph),
      instructions_(graph.nodes.size()),
      slots_(graph.values.size()),
      scratch_(0) {
  CreateSteps();
  ResolveJumps();
  BindStates();
  PlaceTensors();
}

void Executor::CreateSteps() {
  // Whether all that a shape rule may look at is known now: a number, or a tensor's layout.
  std::vector<bool> is_known(graph_.values.size());
  std::vector<int> definitions(graph_.values.size());
  for (const Node& node : graph_.nodes) {
    for (const ValueId id : node.outputs) ++definitions[id];
  }
  for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
    const Value& value = graph_.values[id];
    const bool is_computed = value.role == Value::Role::kComputed;
    is_known[id] = value.role == Value::Role::kConstant || value.role == Value::Role::kState ||
                   (value.tensor && !is_computed && !value.tensor->shape->is_dynamic);
    if (is_computed && !value.tensor && !usage_.IsStable(id)) counters_.push_back(id);
  }

  for (size_t index = 0; index < graph_.nodes.size(); ++index) {
    const Node& node = graph_.nodes[index];
    if (node.kind != Node::Kind::kCall && node.kind != Node::Kind::kMove) continue;
    Instruction& instruction = instructions_[index];
    instruction.step = std::make_unique<Step>(graph_, usage_, node, frame_);
    bool is_static = !instruction.step->ShapeReadsData();
    graph_.ForEachRead(node, [&](ValueId id) { is_static &= is_known[id]; });
    for (const ValueId id : node.outputs) is_static &= definitions[id] == 1;
    if (!is_static) continue;
    WithContext([&] { return node.Describe(); }, [&] { instruction.step->Infer(); });
    instruction.is_static = true;
    for (const ValueId id : node.outputs) is_known[id] = graph_.tensor(id) != nullptr;
  }
}

void Executor::ResolveJumps() {
  std::unordered_map<int, int> labels;
  for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
    if (graph_.nodes[index].kind == Node::Kind::kLabel) labels[graph_.nodes[index].label] = index;
  }
  for (size_t index = 0; index < graph_.nodes.size(); ++index) {
    if (graph_.nodes[index].kind != Node::Kind::kJumpIfFalse) continue;
    instructions_[index].jump_target = labels.at(graph_.nodes[index].label);
    has_jumps_ = true;
  }
}

void Executor::BindStates() {
  for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
    if (graph_.values[id].role != Value::Role::kState) continue;
    frame_.tensor(id).data = graph_.states[graph_.tensor(id)->state].memory->data();
  }
}

bool Executor::SharesAtTimes(int node, size_t output) const {
  const Instruction& instruction = instructions_[node];
  return instruction.is_static ? instruction.step->SharesInput(output)
                               : instruction.step->MayShareInput(output);
}

void Executor::PlaceTensors() {
  std::vector<int> jump_targets;
  for (const Instruction& instruction : instructions_)
    jump_targets.push_back(instruction.jump_target);
  const std::vector<NodeRange> loops = EnclosingLoops(jump_targets);
  std::vector<NodeRange> lifetimes = Lifetimes(graph_);
  std::vector<bool> is_returned(graph_.values.size());
  for (const Graph::Output& output : graph_.outputs) is_returned[output.value] = true;

  std::vector<Reservation> reservations;
  std::vector<ValueId> reserved;
  std::vector<bool> is_placed(graph_.values.size());
  // Backwards, so that a view has passed its needs on to its source before the source is placed.
  for (int index = int(graph_.nodes.size()) - 1; index >= 0; --index) {
    const Node& node = graph_.nodes[index];
    for (size_t output = 0; output < node.outputs.size(); ++output) {
      const ValueId id = node.outputs[output];
      const TensorValue* tensor = graph_.tensor(id);
      if (!tensor || is_placed[id]) continue;
      is_placed[id] = true;
      const bool is_static = instructions_[index].is_static;
      auto [first, last] = lifetimes[id];
      if (SharesAtTimes(index, output)) {
        const ValueId source = node.inputs[0];
        lifetimes[source].last = std::max(lifetimes[source].last, last);
        is_returned[source] = is_returned[source] || is_returned[id];
        if (is_static) continue;
      }
      if (is_returned[id] && usage_.IsStable(id) && loops[index].first < 0) {
        slots_[id].home = Home::kCaller;
        for_caller_.push_back(id);
      } else if (is_static || tensor->shape) {
        // A later iteration may read what an earlier one wrote, so a loop keeps all that it uses.
        if (loops[first].first >= 0) first = loops[first].first;
        last = std::max(last, loops[last].last);
        const DimSpan sizes = is_static ? Sizes(frame_.tensor(id)) : DimSpan(tensor->shape->sizes);
        reservations.push_back({first, last, Product(sizes) * ElementSize(tensor->dtype)});
        reserved.push_back(id);
      } else {
        slots_[id].home = Home::kPrivate;
      }
    }
  }
  arena_ = Buffer(PlanArena(reservations));
  for (size_t i = 0; i < reserved.size(); ++i) {
    slots_[reserved[i]].address = arena_.data() + reservations[i].offset;
  }
}

}  // namespace pterun
