#include "runtime/executor/frame.h"

namespace pterun {
namespace {

Tensor InitialTensor(const TensorValue& value) {
  if (!value.shape) return DenseTensor(nullptr, value.dtype, Dims{0});
  if (!value.storage) {
    return DenseTensor(nullptr, value.dtype, value.shape->sizes, value.shape->order);
  }
  // Operators write only to inputs that they declare as mutated, and those are never constants.
  auto* data = const_cast<std::byte*>(value.storage->bytes().data()) + value.byte_offset;
  return StridedTensor(data, value.dtype, value.shape->sizes, value.strides);
}

}  // namespace

Frame::Frame(const Graph& graph) : values_(graph.values.size()) {
  for (size_t id = 0; id < values_.size(); ++id) {
    const Value& value = graph.values[id];
    pterun_value& slot = values_[id] = value.literal;
    if (value.tensor) {
      slot.as.tensor = &tensors_.emplace_back(InitialTensor(*value.tensor));
    } else if (value.kind() == PTERUN_KIND_STRING) {
      slot.as.string = value.string.c_str();
    } else if (value.kind() == PTERUN_KIND_LIST) {
      auto& items = lists_.emplace_back();
      for (const ValueId item : value.items) items.push_back(&values_[item]);
      slot.as.list = {items.data(), items.size()};
    }
  }
}

}  // namespace pterun
