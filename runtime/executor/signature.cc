#include "runtime/executor/signature.h"

#include <cstring>

#include "runtime/support/value.h"

namespace pterun {
namespace {

void CheckTensor(const Graph& graph, size_t index, const Tensor& given) {
  const TensorValue& declared = *graph.tensor(graph.inputs[index]);
  const auto refuse = [&](const auto&... why) {
    Throw(PTERUN_ERROR_INPUT, InputLabel(graph, index), why...);
  };
  if (given.dtype != declared.dtype) {
    refuse(" has dtype ", DTypeName(given.dtype), ", but must be ", DTypeName(declared.dtype));
  }
  const Dims& bounds = declared.shape->sizes;
  if (given.rank < 0 || given.rank > PTERUN_MAX_RANK) {
    refuse(" has ", given.rank, " axes, but must have ", bounds.size());
  }
  const DimSpan sizes = Sizes(given);
  if (!declared.shape->is_dynamic && Dims(sizes) != bounds) {
    refuse(" has shape ", sizes, ", but must have shape ", bounds);
  }
  if (given.rank != bounds.size()) {
    refuse(" has shape ", sizes, ", but must have ", bounds.size(), " axes, bounded at ", bounds);
  }
  for (int axis = 0; axis < given.rank; ++axis) {
    if (sizes[axis] < 0 || sizes[axis] > bounds[axis]) {
      refuse(" has shape ", sizes, ", but axis ", axis, " is bounded at ", bounds[axis]);
    }
  }
  if (Numel(given) > 0 && (!given.data || uintptr_t(given.data) % ElementSize(given.dtype) != 0)) {
    refuse(" has no data, or data that is not aligned to its elements");
  }
}

bool Equals(const Value& declared, const pterun_value& given) {
  switch (given.kind) {
    case PTERUN_KIND_INT: return given.as.integer == declared.literal.as.integer;
    case PTERUN_KIND_DOUBLE: return given.as.real == declared.literal.as.real;
    case PTERUN_KIND_BOOL: return given.as.boolean == declared.literal.as.boolean;
    case PTERUN_KIND_STRING: return given.as.string == declared.string;
    default: return true;
  }
}

}  // namespace

std::string InputLabel(const Graph& graph, size_t index) {
  return Label("input", index, graph.input_names.empty() ? "" : graph.input_names[index]);
}

std::vector<std::string> NamedInputs(const Graph& graph) {
  std::vector<std::string> names = graph.input_names;
  std::erase(names, "");
  return names;
}

void CheckInputCount(const Graph& graph, size_t count) {
  const size_t wanted = graph.inputs.size();
  if (count == wanted) return;
  const std::vector<std::string> names = NamedInputs(graph);
  Throw(PTERUN_ERROR_INPUT, "takes ", wanted, wanted == 1 ? " input" : " inputs", ", but got ",
        count, names.empty() ? "" : Text("; its named inputs are ", names));
}

pterun_value CheckInput(const Graph& graph, size_t index, const pterun_value& given) {
  const Value& declared = graph.values[graph.inputs[index]];
  pterun_value input = given;
  if (declared.kind() == PTERUN_KIND_DOUBLE && given.kind == PTERUN_KIND_INT) {
    input = {PTERUN_KIND_DOUBLE, {.real = double(given.as.integer)}};
  }
  if (input.kind != declared.kind()) {
    Throw(PTERUN_ERROR_INPUT, InputLabel(graph, index), " is ", KindName(input.kind),
          ", but must be ", KindName(declared.kind()));
  }
  if (declared.tensor) {
    CheckTensor(graph, index, *input.as.tensor);
  } else if (declared.role == Value::Role::kConstant && !Equals(declared, input)) {
    pterun_value fixed = declared.literal;
    if (fixed.kind == PTERUN_KIND_STRING) fixed.as.string = declared.string.c_str();
    Throw(PTERUN_ERROR_INPUT, InputLabel(graph, index), " is ", LiteralText(input),
          ", but the program was exported with it fixed at ", LiteralText(fixed));
  }
  return input;
}

OutputBlock::OutputBlock(Buffer memory, int64_t bytes) : bytes_(bytes) {
  std::byte* const start = memory.data();
  header_.reset(new (start) Header{.memory = std::move(memory)});
}

OutputBlock::OutputBlock(int64_t bytes, const Device* device)
    : OutputBlock(Buffer(kHeaderBytes + (device ? 0 : bytes)), bytes) {
  if (device) header_->on_device = std::make_unique<DeviceMemory>(*device, bytes);
}

OutputBlock::OutputBlock(int64_t bytes, const std::shared_ptr<SpareOutputs>& spares)
    : OutputBlock(spares->Take(kHeaderBytes + bytes), bytes) {
  header_->spares = spares;
}

void OutputBlock::Deleter::operator()(Header* header) const {
  Buffer memory = std::move(header->memory);
  const std::shared_ptr<SpareOutputs> spares = header->spares.lock();
  std::destroy_at(header);
  if (spares) spares->Keep(std::move(memory));
}

pterun_value OutputBlock::Release(const Tensor& tensor) {
  header_->tensor = tensor;
  return {PTERUN_KIND_TENSOR, {.tensor = &header_.release()->tensor}};
}

pterun_value CopyForCaller(const pterun_value& value) {
  if (value.kind == PTERUN_KIND_STRING) {
    Buffer text(std::strlen(value.as.string) + 1);
    std::memcpy(text.data(), value.as.string, text.size());
    return {PTERUN_KIND_STRING, {.string = reinterpret_cast<const char*>(text.Release())}};
  }
  return value;
}

void FreeOutput(pterun_value& output) {
  if (output.kind == PTERUN_KIND_TENSOR && output.as.tensor) {
    OutputBlock::Deleter()(reinterpret_cast<OutputBlock::Header*>(output.as.tensor));
  }
  if (output.kind == PTERUN_KIND_STRING) Buffer::Free(const_cast<char*>(output.as.string));
  output = {};
}

}  // namespace pterun
