#include "runtime/toolkit/shapes.h"

namespace pterun {

int WrapAxis(int64_t axis, int rank) {
  const int limit = std::max(rank, 1);
  if (axis < -limit || axis >= limit) Fail("axis ", axis, " is out of range for ", rank, " axes");
  return int(axis < 0 ? axis + limit : axis);
}

int ExistingAxis(int64_t axis, int rank) {
  if (rank == 0) Fail("the input has no axes");
  return WrapAxis(axis, rank);
}

uint32_t AxisSet(const Dims& axes, int rank) {
  uint32_t set = 0;
  for (const int64_t axis : axes) {
    const uint32_t bit = 1u << WrapAxis(axis, rank);
    if (set & bit) Fail("axes ", axes, " name one axis twice");
    set |= bit;
  }
  return set;
}

Tensor AtLeastOneAxis(Tensor tensor) {
  return tensor.rank > 0 ? tensor : DenseTensor(tensor.data, tensor.dtype, Dims{1});
}

void RequireRank(const Tensor& tensor, int rank, const char* what) {
  if (tensor.rank != rank)
    Fail(what, " has shape ", Sizes(tensor), ", but must have ", rank, " axes");
}

void RequireShape(const Tensor& tensor, const Dims& sizes, const char* what) {
  if (!std::ranges::equal(Sizes(tensor), sizes))
    Fail(what, " has shape ", Sizes(tensor), ", but must have shape ", sizes);
}

Dims ResolveShape(const Dims& wanted, int64_t count) {
  Dims sizes = wanted;
  if (int64_t* unknown = std::ranges::find(sizes, -1); unknown != sizes.end()) {
    *unknown = 1;
    const int64_t known = CheckedProduct(sizes);
    if (known == 0) Fail("the -1 in shape ", wanted, " could be any size");
    *unknown = count / known;
  }
  if (CheckedProduct(sizes) != count) Fail("shape ", wanted, " does not hold ", count, " elements");
  return sizes;
}

Dims BroadcastShapes(DimSpan a, DimSpan b) {
  Dims result(a.size() >= b.size() ? a : b);
  const DimSpan shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    if (size == 1) size = shorter[i];
    if (shorter[i] != size && shorter[i] != 1) Fail("shapes ", a, " and ", b, " do not broadcast");
  }
  return result;
}

Dims BroadcastOrder(std::span<const Tensor* const> inputs, DimSpan sizes, DimSpan wanted) {
  for (const Tensor* input : inputs) {
    if (Dims(Sizes(*input)) == sizes) return MemoryOrder(*input);
  }
  const int rank = int(sizes.size());
  // Positive if `a` lies inside `b` in the first input that spans both, and 0 if none does.
  const auto compare = [&](int64_t a, int64_t b) -> int64_t {
    for (const Tensor* input : inputs) {
      const auto stride = [&](int64_t axis) {
        axis -= rank - input->rank;
        return axis >= 0 && input->sizes[axis] > 1 ? std::abs(input->strides[axis]) : 0;
      };
      if (stride(a) != 0 && stride(b) != 0 && stride(a) != stride(b)) return stride(b) - stride(a);
    }
    return 0;
  };
  Dims order = Dims::Iota(rank);
  if (std::ranges::is_permutation(wanted, order)) order = wanted;
  for (int outer = rank - 2; outer >= 0; --outer) {
    int place = outer;
    for (int inner = outer + 1; inner < rank; ++inner) {
      const int64_t difference = compare(order[outer], order[inner]);
      if (difference < 0) break;
      if (difference > 0) place = inner;
    }
    std::rotate(order.begin() + outer, order.begin() + outer + 1, order.begin() + place + 1);
  }
  return order;
}

Tensor Broadcast(const Tensor& tensor, DimSpan sizes) {
  const int added = int(sizes.size()) - tensor.rank;
  Tensor view = StridedTensor(tensor.data, tensor.dtype, sizes, {});
  bool fits = added >= 0;
  for (int axis = 0; fits && axis < tensor.rank; ++axis) {
    const bool same = tensor.sizes[axis] == sizes[added + axis];
    if (same) view.strides[added + axis] = tensor.strides[axis];
    fits = same || tensor.sizes[axis] == 1;
  }
  if (!fits) Fail("shape ", Sizes(tensor), " does not broadcast to ", sizes);
  return view;
}

Tensor Narrow(Tensor tensor, int axis, int64_t start, int64_t length) {
  tensor.data = ElementAt(tensor, start * tensor.strides[axis]);
  tensor.sizes[axis] = length;
  return tensor;
}

Region& Region::Slice(int axis, int64_t start, int64_t end, int64_t step) {
  if (step <= 0) Fail("the step is ", step, ", but must be positive");
  const int64_t size = sizes[axis];
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size);
  end = std::clamp<int64_t>(end < 0 ? end + size : end, start, size);
  step = std::min(step, size + 1);
  offset += start * strides[axis];
  sizes[axis] = CeilDiv(end - start, step);
  if (sizes[axis] > 1) strides[axis] *= step;
  return *this;
}

Region& Region::Slice(const Call& call, size_t first) {
  const Argument start = call[first + 1], end = call[first + 2];
  return Slice(ExistingAxis(call[first].integer(), sizes.size()),
               start.is_none() ? 0 : start.integer(), end.is_none() ? INT64_MAX : end.integer(),
               call[first + 3].integer());
}

Region& Region::Select(int axis, int64_t index) {
  if (index < -sizes[axis] || index >= sizes[axis]) {
    Fail("index ", index, " is out of range for axis ", axis, " of shape ", sizes);
  }
  offset += (index < 0 ? index + sizes[axis] : index) * strides[axis];
  sizes.erase(axis);
  strides.erase(axis);
  return *this;
}

Tensor Region::In(const Tensor& tensor) const {
  void* first = Product(sizes) == 0 ? tensor.data : ElementAt(tensor, offset);
  return StridedTensor(first, tensor.dtype, sizes, strides);
}

Dims ChannelsLast(int rank) {
  Dims order = Dims::Iota(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

}  // namespace pterun
