// The part of Executor that takes a call's inputs and gives its outputs, on either side.

#include <utility>

#include "runtime/device/host_copy.h"
#include "runtime/executor/executor.h"

namespace pterun {

void Executor::BindInputs(std::span<const pterun_value> inputs,
                          const pterun_execute_options& options) {
  const auto is_on_device = [&](size_t index) {
    return options.inputs_on_device && options.inputs_on_device[index] &&
           inputs[index].kind == PTERUN_KIND_TENSOR;
  };
  const bool takes_device_memory =
      std::ranges::any_of(std::views::iota(size_t{0}, inputs.size()), is_on_device);
  if (takes_device_memory || options.outputs_on_device) plan_.device().RequireSharedTensors();
  if (takes_device_memory) stream_.Follow(options.input_stream);

  for (const ValueId id : plan_.counters()) frame_[id] = graph_.values[id].literal;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const ValueId id = graph_.inputs[index];
    const Value& declared = graph_.values[id];
    const pterun_value input = CheckInput(graph_, index, inputs[index]);
    if (!declared.tensor) {
      if (declared.role == Value::Role::kInput) NoteNumber(id, std::exchange(frame_[id], input));
      continue;
    }
    const Tensor& given = *input.as.tensor;
    const auto runs_backwards = [&](int axis) {
      return given.sizes[axis] > 1 && given.strides[axis] < 0;
    };
    if (is_on_device(index) &&
        std::ranges::any_of(std::views::iota(0, given.rank), runs_backwards)) {
      Throw(PTERUN_ERROR_INPUT, InputLabel(graph_, index), " is on the device and has the strides ",
            Strides(given), "; pass a copy that has no negative one");
    }
    BindTensor(id, given, is_on_device(index));
    if (const ValueId twin = declared.tensor->twin; twin >= 0) {
      BindTensor(twin, given, is_on_device(index));
    }
  }
}

// The plan assumes the declared layout. Any other costs a copy, as does being written to.
void Executor::BindTensor(ValueId id, const Tensor& given, bool is_on_device) {
  const TensorValue& declared = *graph_.tensor(id);
  const Dims& order = declared.shape->order;
  Tensor& bound = frame_.tensor(id);
  if (!SameShape(bound, given)) slots_[id].changed_at = ++clock_;
  bound = DenseTensor(given.data, given.dtype, Sizes(given), order);
  if (!plan_.NeedsElements(id)) return;
  if (declared.on_device == is_on_device && IsDense(given, order) && plan_.usage().IsStable(id)) {
    return;
  }
  bound.data = ArenaOf(declared.on_device, kTensors).Take(slots_[id].block, Bytes(given));
  Transfer(bound, declared.on_device, given, is_on_device);
  if (is_on_device && !declared.on_device) stream_.Wait();
}

void Executor::Transfer(const Tensor& to, bool to_device, Tensor from, bool from_device) {
  const auto copy = [&](const Tensor& target) {
    if (from_device) return stream_.Copy(target, from);
    CopyTensor(target, from);
  };
  if (to_device == from_device) return copy(to);
  if (!IsDense(from, MemoryOrder(to))) {
    Tensor staged = to;
    staged.data = ArenaOf(from_device, kScratch).Take(0, Bytes(to));
    copy(staged);
    from = staged;
  }
  if (to_device) return stream_.Upload(to.data, from.data, Bytes(to));
  stream_.Download(to.data, from.data, Bytes(to));
}

OutputBlock Executor::NewOutput(int64_t bytes, bool on_device) {
  if (on_device) return {bytes, &plan_.device()};
  if (bytes < SpareOutputs::kLeastBytes) return {bytes, static_cast<const Device*>(nullptr)};
  if (!spares_)
    spares_ = std::make_shared<SpareOutputs>(for_caller_.size() + graph_.outputs.size());
  return {bytes, spares_};
}

pterun_value Executor::TakeOutput(const Graph::Output& output) {
  if (plan_.has_jumps()) CheckDefined(output.value);
  const pterun_value& value = frame_[output.value];
  if (value.kind != PTERUN_KIND_TENSOR) return CopyForCaller(value);

  const Tensor& tensor = *value.as.tensor;
  const bool is_on_device = graph_.tensor(output.value)->on_device;
  Tensor result = DenseTensor(tensor.data, tensor.dtype, Sizes(tensor), output.order);
  ValueId owner = output.value;
  while (slots_[owner].shares >= 0) owner = slots_[owner].shares;
  OutputBlock& computed = slots_[owner].output;
  if (computed && is_on_device == outputs_on_device_ && computed.data() == tensor.data &&
      computed.bytes() == Bytes(tensor) && IsDense(tensor, output.order)) {
    return computed.Release(result);
  }
  OutputBlock block = NewOutput(Bytes(tensor), outputs_on_device_);
  result.data = block.data();
  try {
    Transfer(result, outputs_on_device_, tensor, is_on_device);
  } catch (...) {
    stream_.WaitIgnoringErrors();  // Before the block is freed.
    throw;
  }
  return block.Release(result);
}

}  // namespace pterun
