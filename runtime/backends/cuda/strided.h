#pragma once

#include "runtime/backends/cuda/device/strided.h"
#include "runtime/support/tensor.h"

namespace pterun::cuda {

// Describes tensors of one shape to a kernel, with as few axes as their layouts allow. The flat
// index follows `order`, which lists the axes from outermost to innermost. Missing operands have
// stride 0.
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

// For a layout that has at most kAxes.
template <int kAxes, int kOperands>
Strided<kOperands, kAxes> Shortened(const Strided<kOperands>& layout) {
  Strided<kOperands, kAxes> result{layout.count, layout.rank, {}};
  std::copy_n(layout.axes, kAxes, result.axes);
  return result;
}

inline uint64_t Address(const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.data); }

// Makes the layout count words of up to 16 bytes in place of elements, as far as it is dense and
// aligned, and returns their size. `addresses` is the bitwise or of all that must be aligned to a
// word. The operands from `moved` on are indices, which must not change within a word.
template <int kOperands>
int32_t WidenToWords(Strided<kOperands>& layout, int64_t element_bytes, uint64_t addresses,
                     int moved = kOperands) {
  auto& inner = layout.axes[0];
  uint64_t multiples = inner.size.value() | addresses / element_bytes | 16 / element_bytes;
  for (int i = 0; i < kOperands; ++i) {
    if (inner.strides[i] != (i < moved ? 1 : 0)) return int32_t(element_bytes);
    for (int axis = 1; axis < layout.rank && i < moved; ++axis) {
      multiples |= layout.axes[axis].strides[i];
    }
  }
  const int64_t factor = int64_t(multiples & -multiples);
  layout.count /= factor;
  inner.size = Divisor(inner.size.value() / factor);
  for (int axis = 1; axis < layout.rank; ++axis) {
    for (int i = 0; i < moved; ++i) layout.axes[axis].strides[i] /= factor;
  }
  return int32_t(element_bytes * factor);
}

}  // namespace pterun::cuda
