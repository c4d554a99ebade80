#pragma once

#include "runtime/backends/cuda/device/strided.h"
#include "runtime/support/tensor.h"

namespace pterun::cuda {

// Describes tensors of one shape to a kernel, with as few axes as their layouts allow. The flat index
// follows `order`, which lists the axes from outermost to innermost. Missing operands have stride 0.
template <int kOperands>
Strided<kOperands> StridedInOrder(std::span<const Tensor> tensors, DimSpan order) {
  Strided<kOperands> result{};
  result.count = Numel(tensors[0]);
  for (int position = int(order.size()) - 1; position >= 0 && result.count > 0; --position) {
    const int64_t axis = order[position], size = tensors[0].sizes[axis];
    if (size == 1) continue;
    auto& inner = result.axes[std::max(result.rank - 1, 0)];
    bool continues = result.rank > 0;
    for (size_t i = 0; i < tensors.size(); ++i) {
      continues = continues && tensors[i].strides[axis] == inner.strides[i] * inner.size.value();
    }
    if (continues) {
      inner.size = Divisor(inner.size.value() * size);
      continue;
    }
    auto& added = result.axes[result.rank++];
    added.size = Divisor(size);
    for (size_t i = 0; i < tensors.size(); ++i) added.strides[i] = tensors[i].strides[axis];
  }
  result.rank = std::max(result.rank, 1);
  return result;
}

// The same, in the order in which the first lies in memory.
template <std::same_as<Tensor>... Others>
auto StridedOver(const Tensor& first, const Others&... others) {
  const Tensor tensors[] = {first, others...};
  return StridedInOrder<1 + sizeof...(Others)>(tensors, MemoryOrder(first));
}

}  // namespace pterun::cuda
