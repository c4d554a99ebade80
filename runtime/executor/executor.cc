#include "runtime/executor/executor.h"

#include <climits>
#include <cstring>
#include <utility>

#include "runtime/graph/limits.h"
#include "runtime/support/value.h"

namespace pterun {

using Inference = Plan::Inference;

Executor::Executor(const Plan& plan)
    : plan_(plan),
      graph_(plan.graph()),
      stream_(plan.device()),
      frame_(graph_),
      steps_(graph_.nodes.size()),
      slots_(graph_.values.size()) {
  const auto add_side = [&](Stream* stream) {
    arenas_.emplace_back(stream, Arena::Contents::kKept);
    arenas_.emplace_back(stream, Arena::Contents::kLost);
  };
  add_side(nullptr);
  if (plan.device().has_own_memory()) add_side(&stream_);
  CreateSteps();
  PlaceTensors();
  ReserveScratch();
  for (size_t index = 0; index < steps_.size(); ++index) {
    if (steps_[index].is_static) BindOutputs(index);
  }
  for (Arena& arena : arenas_) arena.Plan();
  FindSegments();
}

void Executor::CreateSteps() {
  size_t outputs = 0;
  for (const Node& node : graph_.nodes) outputs += node.outputs.size();
  destinations_.resize(outputs);
  Destination* next = destinations_.data();
  for (size_t index = 0; index < graph_.nodes.size(); ++index) {
    const Node& node = graph_.nodes[index];
    if (node.kind != Node::Kind::kCall && node.kind != Node::Kind::kMove) continue;
    const Plan::Instruction& instruction = plan_.instruction(index);
    BoundStep& bound =
        steps_[index] = {.step = std::make_unique<Step>(graph_, plan_.usage(), node, frame_,
                                                        instruction.assignment, &context_),
                         .is_static = instruction.inference == Inference::kOnce,
                         .gives_numbers = std::ranges::any_of(
                             node.outputs, [&](ValueId id) { return !graph_.tensor(id); }),
                         .writes_state = instruction.writes_state,
                         .scratch = &ArenaOf(instruction.assignment.on_device, kScratch),
                         .destinations = {next, next}};
    next += node.outputs.size();
    if (bound.is_static) WithContext([&] { return node.Describe(); }, [&] { bound.step->Infer(); });
  }
}

int64_t Executor::bytes() const {
  int64_t bytes = spares_ ? spares_->bytes() : 0;
  for (const Arena& arena : arenas_) bytes += arena.bytes();
  return bytes;
}

void Executor::Review() {
  for (Arena& arena : arenas_) arena.Review();
  if (spares_ && spares_->is_oversized()) spares_.reset();
}

void Executor::Release() {
  for (Segment& segment : segments_) segment.recordings.Clear();
  for (Arena& arena : arenas_) arena.Release();
  spares_.reset();
}

void Executor::Run(std::span<const pterun_value> inputs, std::span<pterun_value> outputs,
                   Caller& caller) {
  CheckInputCount(graph_, inputs.size());
  if (outputs.size() != graph_.outputs.size()) {
    Throw(PTERUN_ERROR_INPUT, "has ", graph_.outputs.size(), " outputs, but got room for ",
          outputs.size());
  }
  std::ranges::fill(outputs, pterun_value{});
  try {
    ++call_;
    context_.random = &caller.random();
    for (Arena& arena : arenas_) arena.BeginCall();
    ForgetStaleRecordings();
    outputs_on_device_ = caller.options.outputs_on_device;
    for (const ValueId id : plan_.state_values()) {
      frame_.tensor(id).data = caller.StateAddress(graph_.tensor(id)->state);
    }
    BindInputs(inputs, caller.options);
    RunNodes(caller);
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = TakeOutput(graph_.outputs[i]);
    stream_.Wait();
  } catch (...) {
    stream_.WaitIgnoringErrors();
    std::ranges::for_each(outputs, FreeOutput);
    for (BoundStep& step : steps_) step.inferred_at = 0;
    EndCall();
    throw;
  }
  EndCall();
}

void Executor::EndCall() {
  for (const ValueId id : for_caller_) slots_[id].output = {};
  if (spares_) spares_->EndCall();
  for (Arena& arena : arenas_) arena.Reach(INT_MAX);
}

void Executor::NoteNumber(ValueId id, const pterun_value& before) {
  const pterun_value& now = frame_[id];
  const size_t size = now.kind == PTERUN_KIND_BOOL ? sizeof(bool) : sizeof(int64_t);
  const bool is_same =
      now.kind == before.kind && IsNumber(now.kind) && std::memcmp(&now.as, &before.as, size) == 0;
  if (!is_same) slots_[id].changed_at = ++clock_;
}

void Executor::RunNodes(Caller& caller) {
  const pterun_execute_options& options = caller.options;
  Stopwatch stopwatch(options, stream_);
  int64_t turns = 0;
  size_t index = 0;
  const auto where = [&] { return graph_.nodes[index].Describe(); };
  const auto check_cancelled = [&] {
    if (caller.cancellations.load(std::memory_order_relaxed) != caller.cancellations_at_start ||
        (options.should_stop && options.should_stop(options.context))) {
      Throw(PTERUN_ERROR_CANCELLED, "the call was cancelled");
    }
  };
  WithContext(where, [&] {
    for (; index < steps_.size(); ++index) {
      const Node& node = graph_.nodes[index];
      const BoundStep& bound = steps_[index];
      // Views take no time, and are half of a transformer's steps.
      if (!bound.is_only_views || bound.segment) check_cancelled();
      if (bound.segment && !options.observe) {
        RunSegment(index, caller);
        continue;
      }
      if (plan_.has_jumps()) {
        graph_.ForEachRead(node, [&](ValueId id) { CheckDefined(id); });
        for (const ValueId id : node.outputs) slots_[id].defined_in = call_;
      }
      if (bound.step) {
        stopwatch.Time(graph_, node, *bound.step, [&] { RunStep(index, caller); });
        continue;
      }
      const int jump_target = plan_.instruction(index).jump_target;
      if (jump_target >= 0 && !IsTrue(node.inputs[0])) {
        if (size_t(jump_target) < index) {
          CheckLimit(PTERUN_LIMIT_LOOP_TURNS, ++turns, "its loops need at least");
        }
        index = jump_target;
      }
    }
  });
}

void Executor::Infer(size_t index) {
  const Plan::Instruction& instruction = plan_.instruction(index);
  BoundStep& bound = steps_[index];
  const auto has_changed = [&](ValueId id) { return slots_[id].changed_at > bound.inferred_at; };
  if (instruction.inference == Inference::kOnChange && bound.inferred_at > 0 &&
      std::ranges::none_of(instruction.varying_reads, has_changed)) {
    return;
  }
  bound.step->Infer();
  bound.inferred_at = ++clock_;
  for (const ValueId id : graph_.nodes[index].outputs) {
    if (graph_.tensor(id)) slots_[id].changed_at = clock_;
  }
  BindOutputs(index);
}

void Executor::BindOutputs(size_t index) {
  const Node& node = graph_.nodes[index];
  BoundStep& bound = steps_[index];
  bound.is_only_views = bound.step->IsOnlyViews();
  Destination* const first = bound.destinations.data();
  Destination* next = first;
  for (size_t output = 0; output < node.outputs.size(); ++output) {
    const ValueId id = node.outputs[output];
    Slot& slot = slots_[id];
    slot.shares = bound.step->SharesInput(output) ? node.inputs[0] : -1;
    if (bound.is_only_views) {
      const Tensor& viewed = frame_.tensor(node.inputs[0]);
      const int64_t offset = bound.step->ViewOffset(output) * ElementSize(viewed.dtype);
      *next++ = {&frame_.tensor(id), &viewed, &slot, nullptr, -1, offset};
    } else if (bound.step->NeedsMemory(output)) {
      Arena* arena = slot.block < 0 ? nullptr : &ArenaOf(graph_.tensor(id)->on_device, kTensors);
      *next++ = {&frame_.tensor(id), nullptr, &slot, arena, slot.block, Bytes(frame_.tensor(id))};
    }
  }
  bound.destinations = {first, next};
}

void Executor::RunStep(size_t index, Caller& caller) {
  const BoundStep& bound = steps_[index];
  if (!bound.is_static) {
    Infer(index);
    for (Arena& arena : arenas_) arena.Reach(int(index));
  }
  PlaceOutputs(bound);
  if (bound.is_only_views) return;

  std::byte* const scratch = bound.scratch->Take(0, bound.step->scratch_bytes());
  if (bound.writes_state) caller.WillChangeState();
  if (bound.gives_numbers) return RunForNumbers(index, scratch);
  bound.step->Run(scratch);
}

void Executor::RunForNumbers(size_t index, std::byte* scratch) {
  const std::vector<ValueId>& outputs = graph_.nodes[index].outputs;
  const pterun_value before = frame_[outputs[0]];
  steps_[index].step->Run(scratch);
  if (outputs.size() == 1) return NoteNumber(outputs[0], before);
  for (const ValueId id : outputs) slots_[id].changed_at = ++clock_;
}

// The reader ensures that a definition comes before each read, but a jump could skip it.
void Executor::CheckDefined(ValueId id) const {
  const Value& value = graph_.values[id];
  if (value.tensor && value.role == Value::Role::kComputed && slots_[id].defined_in != call_) {
    Throw(PTERUN_ERROR_EXECUTION, "reads a tensor whose definition was jumped over");
  }
}

bool Executor::IsTrue(ValueId condition) {
  const pterun_value& value = frame_[condition];
  if (value.kind == PTERUN_KIND_BOOL) return value.as.boolean;
  if (value.kind != PTERUN_KIND_TENSOR || value.as.tensor->dtype != PTERUN_BOOL ||
      Numel(*value.as.tensor) != 1) {
    Throw(PTERUN_ERROR_EXECUTION, "the condition must be a bool or a tensor of one bool");
  }
  return *Data<uint8_t>(*value.as.tensor) != 0;
}

}  // namespace pterun
