// The part of Executor that lets a device replay the steps that are the same in every call.

#include <utility>

#include "runtime/executor/executor.h"

namespace pterun {

void Executor::FindSegments() {
  if (!plan_.device().can_record() || plan_.has_jumps()) return;
  // The caller's tensors have other addresses in each call.
  std::vector<bool> moves(graph_.values.size());
  for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
    moves[id] = graph_.values[id].role == Value::Role::kInput || slots_[id].is_for_caller;
  }
  int first = 0, kernels = 0;
  bool uses_state = false;
  const auto end_at = [&](int end) {
    if (kernels > 1) steps_[first].segment = &segments_.emplace_back(end, uses_state, stream_);
    first = end + 1;
    kernels = 0;
    uses_state = false;
  };
  for (int index = 0; index < std::ssize(steps_); ++index) {
    const Node& node = graph_.nodes[index];
    const BoundStep& bound = steps_[index];
    bool has_moving_tensor = false, has_state = false, shares_input = false;
    const auto note = [&](ValueId id) {
      has_moving_tensor |= moves[id];
      has_state |= graph_.values[id].role == Value::Role::kState;
    };
    graph_.ForEachRead(node, note);
    for (const ValueId id : node.outputs) {
      const ValueId source = slots_[id].shares;
      shares_input |= source >= 0;
      if (source >= 0) moves[id] = moves[source];
      note(id);
    }
    const Assignment& assignment = plan_.instruction(index).assignment;
    if (bound.is_static && bound.is_only_views) {
      uses_state |= has_state;
    } else if (bound.is_static && assignment.on_device && !assignment.is_transfer &&
               !bound.gives_numbers && !node.Has(traits::kImpure) && !has_moving_tensor &&
               !shares_input) {
      ++kernels;
      uses_state |= has_state;
    } else {
      end_at(index);
    }
  }
  end_at(int(steps_.size()));
}

void Executor::ForgetStaleRecordings() {
  if (segments_.empty()) return;
  const uint64_t layout = ArenaOf(true, kTensors).layout() + ArenaOf(true, kScratch).layout();
  if (std::exchange(recorded_layout_, layout) == layout) return;
  for (Segment& segment : segments_) segment.recordings.Clear();
}

void Executor::RunSegment(size_t& index, Caller& caller) {
  Segment& segment = *steps_[index].segment;
  const size_t first = index;
  // Later steps need the addresses even if these are replayed.
  for (; index < segment.end; ++index) {
    PlaceOutputs(steps_[index]);
    if (steps_[index].writes_state) caller.WillChangeState();
  }
  index = first;
  segment.recordings.Run(segment.uses_state ? caller.StateIdentity() : 0, [&] {
    for (index = first; index < segment.end; ++index) {
      const BoundStep& bound = steps_[index];
      if (!bound.is_only_views) bound.step->Run(bound.scratch->PlaceOf(0));
    }
    index = first;
  });
  index = segment.end - 1;
}

}  // namespace pterun
