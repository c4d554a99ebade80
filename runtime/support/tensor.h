// Questions about a tensor's shape and layout. An `order` lists the axes from outermost in memory
// to innermost; an empty one means row-major.
#pragma once

#include <cstddef>

#include "runtime/support/dims.h"
#include "runtime/support/dtype.h"

namespace pterun {

using Tensor = pterun_tensor;

inline DimSpan Sizes(const Tensor& tensor) { return {tensor.sizes, size_t(tensor.rank)}; }
inline DimSpan Strides(const Tensor& tensor) { return {tensor.strides, size_t(tensor.rank)}; }
inline int64_t Numel(const Tensor& tensor) { return Product(Sizes(tensor)); }
inline int64_t Bytes(const Tensor& tensor) { return Numel(tensor) * ElementSize(tensor.dtype); }

inline bool SameShape(const Tensor& a, const Tensor& b) {
  return std::ranges::equal(Sizes(a), Sizes(b));
}

template <typename T>
T* Data(const Tensor& tensor) {
  return static_cast<T*>(tensor.data);
}

inline std::byte* ElementAt(const Tensor& tensor, int64_t offset) {
  return Data<std::byte>(tensor) + offset * ElementSize(tensor.dtype);
}

inline Tensor StridedTensor(void* data, DType dtype, DimSpan sizes, DimSpan strides) {
  Tensor tensor{data, dtype, int32_t(sizes.size()), {}, {}};
  std::ranges::copy(sizes, tensor.sizes);
  std::ranges::copy(strides, tensor.strides);
  return tensor;
}

inline Dims DenseStrides(DimSpan sizes, DimSpan order = {}) {
  Dims strides(sizes);
  int64_t stride = 1;
  for (int position = strides.size() - 1; position >= 0; --position) {
    const int64_t axis = order.empty() ? position : order[position];
    strides[axis] = stride;
    stride *= std::max<int64_t>(sizes[axis], 1);
  }
  return strides;
}

inline Tensor DenseTensor(void* data, DType dtype, DimSpan sizes, DimSpan order = {}) {
  return StridedTensor(data, dtype, sizes, DenseStrides(sizes, order));
}

inline bool IsDense(const Tensor& tensor, DimSpan order = {}) {
  int64_t stride = 1;
  for (int position = tensor.rank - 1; position >= 0; --position) {
    const int64_t axis = order.empty() ? position : order[position];
    if (tensor.sizes[axis] != 1 && tensor.strides[axis] != stride) return Numel(tensor) == 0;
    stride *= tensor.sizes[axis];
  }
  return true;
}

// The order in which the tensor lies in memory. Axes of size 1, or that repeat, keep their place.
inline Dims MemoryOrder(const Tensor& tensor) {
  Dims order = Dims::Iota(tensor.rank);
  const auto matters = [&](int64_t axis) {
    return tensor.sizes[axis] > 1 && tensor.strides[axis] != 0;
  };
  for (int outer = 0; outer < tensor.rank; ++outer) {
    for (int inner = outer + 1; inner < tensor.rank && matters(order[outer]); ++inner) {
      if (matters(order[inner]) && tensor.strides[order[inner]] > tensor.strides[order[outer]]) {
        std::swap(order[outer], order[inner]);
      }
    }
  }
  return order;
}

// How many elements lie from the first to the last, both included. Strides must not be negative.
inline int64_t Extent(const Tensor& tensor) {
  if (Numel(tensor) == 0) return 0;
  int64_t last = 0;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    last += (tensor.sizes[axis] - 1) * tensor.strides[axis];
  }
  return last + 1;
}

}  // namespace pterun
