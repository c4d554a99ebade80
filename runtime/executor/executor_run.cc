// The half of Executor that runs on each call.

#include "runtime/executor/copy.h"
#include "runtime/executor/executor.h"
#include "runtime/graph/limits.h"
#include "runtime/support/value.h"

namespace pterun {

void Executor::Run(std::span<const pterun_value> inputs, std::span<pterun_value> outputs,
                   Observer observer) {
  CheckInputCount(graph_, inputs.size());
  if (outputs.size() != graph_.outputs.size()) {
    Throw(PTERUN_ERROR_INPUT, "has ", graph_.outputs.size(), " outputs, but got room for ",
          outputs.size());
  }
  std::ranges::fill(outputs, pterun_value{});
  const auto drop_unreturned = [&] {
    for (const ValueId id : for_caller_) slots_[id].block = {};
  };
  try {
    ++call_;
    Stopwatch stopwatch(observer);
    BindInputs(inputs);
    RunNodes(stopwatch);
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = TakeOutput(graph_.outputs[i]);
  } catch (...) {
    std::ranges::for_each(outputs, FreeOutput);
    drop_unreturned();
    throw;
  }
  drop_unreturned();
}

void Executor::BindInputs(std::span<const pterun_value> inputs) {
  for (const ValueId id : counters_) frame_[id] = graph_.values[id].literal;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const ValueId id = graph_.inputs[index];
    const Value& declared = graph_.values[id];
    const pterun_value input = CheckInput(graph_, index, inputs[index]);
    if (!declared.tensor) {
      if (declared.role == Value::Role::kInput) frame_[id] = input;
      continue;
    }
    // The plan assumes the declared layout. Any other costs a copy, as does being written to.
    const Tensor& given = *input.as.tensor;
    const Dims& order = declared.tensor->shape->order;
    Tensor& bound = frame_.tensor(id) = DenseTensor(given.data, given.dtype, Sizes(given), order);
    if (!IsDense(given, order) || !usage_.IsStable(id)) {
      slots_[id].buffer.Reserve(Bytes(given));
      bound.data = slots_[id].buffer.data();
      CopyTensor(bound, given);
    }
  }
}

void Executor::RunNodes(Stopwatch& stopwatch) {
  int64_t turns = 0;
  size_t index = 0;
  const auto where = [&] { return graph_.nodes[index].Describe(); };
  WithContext(where, [&] {
    for (; index < instructions_.size(); ++index) {
      const Node& node = graph_.nodes[index];
      const Instruction& instruction = instructions_[index];
      if (has_jumps_) graph_.ForEachRead(node, [&](ValueId id) { CheckDefined(id); });
      if (instruction.step) {
        stopwatch.Time(node, *instruction.step, [&] { RunStep(node, instruction); });
      } else if (instruction.jump_target >= 0 && !IsTrue(node.inputs[0])) {
        if (size_t(instruction.jump_target) < index) {
          CheckLimit(PTERUN_LIMIT_LOOP_TURNS, ++turns, "its loops need at least");
        }
        index = instruction.jump_target;
      }
    }
  });
}

void Executor::RunStep(const Node& node, const Instruction& instruction) {
  Step& step = *instruction.step;
  if (!instruction.is_static) step.Infer();
  if (step.IsOnlyViews()) {
    for (const ValueId id : node.outputs) {
      slots_[id].defined_in = call_;
      slots_[id].shares = node.inputs[0];
    }
    return step.ShareInput();
  }
  for (size_t output = 0; output < node.outputs.size(); ++output) {
    const ValueId id = node.outputs[output];
    Slot& slot = slots_[id];
    slot.defined_in = call_;
    slot.shares = step.SharesInput(output) ? node.inputs[0] : -1;
    if (!step.NeedsMemory(output)) continue;
    Tensor& tensor = frame_.tensor(id);
    if (slot.home == Home::kCaller) {
      slot.block = OutputBlock(Bytes(tensor));
      tensor.data = slot.block.data();
    } else if (slot.home == Home::kPrivate) {
      slot.buffer.Reserve(Bytes(tensor));
      tensor.data = slot.buffer.data();
    } else {
      tensor.data = slot.address;
    }
  }
  if (step.scratch_bytes() > scratch_.size()) scratch_.Reserve(step.scratch_bytes());
  step.Run(scratch_.data());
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

pterun_value Executor::TakeOutput(const Graph::Output& output) {
  CheckDefined(output.value);
  const pterun_value& value = frame_[output.value];
  if (value.kind == PTERUN_KIND_TENSOR) {
    ValueId owner = output.value;
    while (slots_[owner].shares >= 0) owner = slots_[owner].shares;
    OutputBlock& block = slots_[owner].block;
    const Tensor& tensor = *value.as.tensor;
    if (block && block.data() == tensor.data && block.bytes() == Bytes(tensor) &&
        IsDense(tensor, output.order)) {
      return block.Release(DenseTensor(tensor.data, tensor.dtype, Sizes(tensor), output.order));
    }
  }
  return CopyForCaller(value, output.order);
}

}  // namespace pterun
