// Shape arithmetic that operators share, with PyTorch's conventions.
#pragma once

#include "kernels/core/call.h"

namespace pterun {

// Resolves a negative axis. A tensor with no axes accepts 0 and -1.
int WrapAxis(int64_t axis, int rank);

// A tensor with no axes becomes one of shape [1], so that axis 0 exists.
Tensor AtLeastOneAxis(Tensor tensor);

void RequireRank(const Tensor& tensor, int rank, const char* what);
void RequireShape(const Tensor& tensor, const Dims& sizes, const char* what);

// Fills in a size of -1, and checks that the shape holds `count` elements.
Dims ResolveShape(const Dims& wanted, int64_t count);

Dims BroadcastShapes(DimSpan a, DimSpan b);

// A view of the tensor with this shape, repeating along axes that it lacks or has of size 1.
Tensor Broadcast(const Tensor& tensor, DimSpan sizes);

// A view of `length` positions from `start` along one axis. The caller checks the range.
Tensor Narrow(Tensor tensor, int axis, int64_t start, int64_t length);

// [N, C, ...] with C innermost in memory.
Dims ChannelsLast(int rank);

}  // namespace pterun
