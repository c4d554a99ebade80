// Shape arithmetic that operators share, with PyTorch's conventions.
#pragma once

#include "runtime/toolkit/call.h"

namespace pterun {

// Resolves a negative axis. A tensor with no axes accepts 0 and -1.
int WrapAxis(int64_t axis, int rank);

// As WrapAxis, for an operator that needs the axis to exist.
int ExistingAxis(int64_t axis, int rank);

// Bit i is set if the list names axis i. Naming one twice is an error.
uint32_t AxisSet(const Dims& axes, int rank);

// A tensor with no axes becomes one of shape [1], so that axis 0 exists.
Tensor AtLeastOneAxis(Tensor tensor);

void RequireRank(const Tensor& tensor, int rank, const char* what);
void RequireShape(const Tensor& tensor, const Dims& sizes, const char* what);

// Fills in a size of -1, and checks that the shape holds `count` elements.
Dims ResolveShape(const Dims& wanted, int64_t count);

Dims BroadcastShapes(DimSpan a, DimSpan b);

// The order in memory for an element-wise result of these sizes: that of the first input which is
// as large, or else one that suits them all, as far as the earlier ones allow. What they leave open
// goes as in `wanted`, if that has as many axes.
Dims BroadcastOrder(std::span<const Tensor* const> inputs, DimSpan sizes, DimSpan wanted = {});

// A view of the tensor with this shape, repeating along axes that it lacks or has of size 1.
Tensor Broadcast(const Tensor& tensor, DimSpan sizes);

// A view of `length` positions from `start` along one axis. The caller checks the range.
Tensor Narrow(Tensor tensor, int axis, int64_t start, int64_t length);

// Some of a tensor's elements. It has no pointer, so shape rules can use it too.
struct Region {
  explicit Region(const Tensor& tensor) : sizes(Sizes(tensor)), strides(Strides(tensor)) {}

  // [start:end:step] along an axis, as in Python.
  Region& Slice(int axis, int64_t start, int64_t end, int64_t step = 1);
  // Reads (axis, start?, end?, step) from the arguments that begin at `first`.
  Region& Slice(const Call& call, size_t first);
  // Keeps one position, which may count from the end, and drops the axis.
  Region& Select(int axis, int64_t index);

  Tensor In(const Tensor& tensor) const;
  // Makes it an output of a call whose input 0 is the tensor.
  void SetAsView(const Call& call, size_t output = 0) const {
    call.SetView(sizes, strides, offset, output);
  }

  Dims sizes;
  Dims strides;
  int64_t offset = 0;
};

// [N, C, ...] with C innermost in memory.
Dims ChannelsLast(int rank);

}  // namespace pterun
