// The part of Executor that gives each tensor and the scratch memory their blocks in the arenas.

#include <numeric>

#include "runtime/executor/executor.h"

namespace pterun {
namespace {

bool LieAlike(const Tensor& a, const Tensor& b) {
  bool alike = SameShape(a, b) && a.dtype == b.dtype;
  for (int axis = 0; alike && axis < a.rank; ++axis) {
    alike = a.sizes[axis] == 1 || a.strides[axis] == b.strides[axis];
  }
  return alike;
}

}  // namespace

struct Executor::Needs {
  static constexpr int64_t kNoBlock = -1;

  // All by value. A lifetime covers those of the tensor's views.
  std::vector<NodeRange> lifetimes;
  std::vector<int64_t> bytes;  // In every call.
};

Executor::Needs Executor::FindNeeds() {
  const std::vector<NodeRange> loops = plan_.EnclosingLoops();
  const size_t values = graph_.values.size();
  Needs needs{plan_.Lifetimes(), std::vector(values, Needs::kNoBlock)};
  auto& [lifetimes, bytes] = needs;
  std::vector<bool> is_returned(values), is_placed(values);
  for (const Graph::Output& output : graph_.outputs) is_returned[output.value] = true;

  // Backwards, so that a view has passed its needs on to its source before the source is placed.
  for (int index = int(graph_.nodes.size()) - 1; index >= 0; --index) {
    const Node& node = graph_.nodes[index];
    const bool is_static = steps_[index].is_static;
    for (size_t output = 0; output < node.outputs.size(); ++output) {
      const ValueId id = node.outputs[output];
      if (!graph_.tensor(id) || is_placed[id]) continue;
      is_placed[id] = true;
      const Step& step = *steps_[index].step;
      if (is_static ? step.SharesInput(output) : step.MayShareInput(output)) {
        const ValueId source = node.inputs[0];
        lifetimes[source].last = std::max(lifetimes[source].last, lifetimes[id].last);
        is_returned[source] = is_returned[source] || is_returned[id];
        if (is_static) continue;
      }
      slots_[id].is_for_caller =
          is_returned[id] && plan_.usage().IsStable(id) && loops[index].first < 0;
      if (slots_[id].is_for_caller) for_caller_.push_back(id);
      if (!slots_[id].is_for_caller || graph_.tensor(id)->on_device) {
        bytes[id] = is_static ? Bytes(frame_.tensor(id)) : 0;
      }
    }
  }
  for (const ValueId id : plan_.input_tensors()) {
    if (!is_placed[id]) bytes[id] = 0;
  }
  for (size_t id = 0; id < values; ++id) {
    if (bytes[id] == Needs::kNoBlock) continue;
    // A later iteration may read what an earlier one wrote, so a loop keeps all that it uses.
    auto& [first, last] = lifetimes[id];
    if (loops[first].first >= 0) first = loops[first].first;
    last = std::max(last, loops[last].last);
  }
  return needs;
}

ValueId Executor::FindOverwritten(int index, const Needs& needs, std::span<const ValueId> owners) {
  const Node& node = graph_.nodes[index];
  const Assignment& assignment = plan_.instruction(index).assignment;
  if (!node.Has(traits::kMayOverwrite) || node.outputs.empty() || assignment.on_device ||
      assignment.kernel.run) {
    return -1;
  }
  const ValueId output = node.outputs[0];
  const int64_t bytes = needs.bytes[output];
  if (bytes <= 0 || !plan_.usage().IsStable(output)) return -1;
  ValueId found = -1;
  graph_.ForEachRead(node, [&](ValueId id) {
    const ValueId owner = owners[id];
    if (found >= 0 || needs.bytes[owner] != bytes || needs.lifetimes[owner].last != index) return;
    bool is_safe = plan_.usage().IsStable(owner);
    graph_.ForEachRead(node, [&](ValueId other) {
      is_safe &= owners[other] != owner || LieAlike(frame_.tensor(other), frame_.tensor(output));
    });
    if (is_safe) found = owner;
  });
  return found;
}

void Executor::PlaceTensors() {
  const Needs needs = FindNeeds();
  // For each value, the tensor whose memory it views, and the first that had that memory.
  std::vector<ValueId> owners(graph_.values.size());
  std::iota(owners.begin(), owners.end(), 0);
  std::vector<ValueId> firsts = owners;
  std::vector<NodeRange> spans = needs.lifetimes;
  for (int index = 0; index < std::ssize(steps_) && !plan_.has_jumps(); ++index) {
    const Node& node = graph_.nodes[index];
    if (!steps_[index].is_static) continue;
    for (size_t output = 0; output < node.outputs.size(); ++output) {
      const ValueId id = node.outputs[output];
      if (steps_[index].step->SharesInput(output)) owners[id] = owners[node.inputs[0]];
    }
    if (const ValueId earlier = FindOverwritten(index, needs, owners); earlier >= 0) {
      firsts[node.outputs[0]] = firsts[earlier];
      spans[firsts[earlier]].last = needs.lifetimes[node.outputs[0]].last;
    }
  }
  for (ValueId id = 0; id < std::ssize(firsts); ++id) {
    if (needs.bytes[id] == Needs::kNoBlock || firsts[id] != id) continue;
    slots_[id].block = ArenaOf(graph_.tensor(id)->on_device, kTensors)
                           .AddBlock(spans[id].first, spans[id].last, needs.bytes[id]);
  }
  for (size_t id = 0; id < firsts.size(); ++id) slots_[id].block = slots_[firsts[id]].block;
}

void Executor::ReserveScratch() {
  int64_t bytes[2] = {};
  for (size_t index = 0; index < steps_.size(); ++index) {
    if (!steps_[index].step) continue;
    int64_t& most = bytes[plan_.instruction(index).assignment.on_device];
    most = std::max(most, steps_[index].step->scratch_bytes());
  }
  const int end = int(steps_.size());
  ArenaOf(false, kScratch).AddBlock(0, end, bytes[0]);
  if (plan_.device().has_own_memory()) ArenaOf(true, kScratch).AddBlock(0, end, bytes[1]);
}

}  // namespace pterun
