// The views that the exporter seldom leaves in a program. view.cc has the common ones.

#include "kernels/core/convert.h"
#include "kernels/core/operator.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

void SwapAxes(Region& view, int a, int b) {
  std::swap(view.sizes[a], view.sizes[b]);
  std::swap(view.strides[a], view.strides[b]);
}

// The axis of input 0 that an argument names.
int AxisAt(const Call& call, size_t argument) {
  return ExistingAxis(call[argument].integer(), call[0].tensor().rank);
}

void Transpose(Workspace& space) {
  const Call& call = space.call;
  Region view(call[0].tensor());
  const int rank = view.sizes.size();
  SwapAxes(view, WrapAxis(call[1].integer(), rank), WrapAxis(call[2].integer(), rank));
  view.SetAsView(call);
}

void TransposeMatrix(Workspace& space) {
  Region view(space.call[0].tensor());
  if (view.sizes.size() > 2)
    Fail("the input has shape ", view.sizes, ", but may have at most 2 axes");
  if (view.sizes.size() == 2) SwapAxes(view, 0, 1);
  view.SetAsView(space.call);
}

void NarrowAxis(Workspace& space) {
  const Call& call = space.call;
  Region view(call[0].tensor());
  const int axis = AxisAt(call, 1);
  const int64_t given = call[2].integer(), length = call[3].integer();
  const int64_t start = given < 0 ? given + view.sizes[axis] : given;
  if (start < 0 || length < 0 || length > view.sizes[axis] - start) {
    Fail(length, " positions from ", given, " do not fit axis ", axis, " of shape ", view.sizes);
  }
  view.Slice(axis, start, start + length).SetAsView(call);
}

// The last part may be shorter. An empty axis gives one empty part.
void SplitEvenly(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  const int axis = AxisAt(call, 2);
  const int64_t size = input.sizes[axis], length = std::min(call[1].integer(), size);
  if (length < std::min<int64_t>(size, 1)) {
    Fail("cannot split axis ", axis, " of shape ", Sizes(input), " into parts of ", length);
  }
  const int64_t parts = size == 0 ? 1 : CeilDiv(size, length);
  for (int64_t part = 0; part < parts; ++part) {
    Region(input).Slice(axis, part * length, (part + 1) * length).SetAsView(call, part);
  }
}

void Unbind(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  const int axis = AxisAt(call, 1);
  for (int64_t part = 0; part < input.sizes[axis]; ++part) {
    Region(input).Select(axis, part).SetAsView(call, part);
  }
}

void Diagonal(Workspace& space) {
  const Call& call = space.call;
  Region view(call[0].tensor());
  const int rows = AxisAt(call, 2), columns = AxisAt(call, 3);
  if (rows == columns) Fail("a diagonal needs two axes, but both are axis ", rows);
  const int64_t shift = std::clamp(call[1].integer(), -kMaxBytes, kMaxBytes);
  view.Slice(shift < 0 ? rows : columns, std::abs(shift), INT64_MAX);
  const int64_t length = std::min(view.sizes[rows], view.sizes[columns]);
  const int64_t stride = length > 1 ? view.strides[rows] + view.strides[columns] : 1;
  for (const int axis : {std::max(rows, columns), std::min(rows, columns)}) {
    view.sizes.erase(axis);
    view.strides.erase(axis);
  }
  view.sizes.push_back(length);
  view.strides.push_back(stride);
  view.SetAsView(call);
}

// Windows along an axis, whose elements go on a new last axis.
void Unfold(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  const int axis = WrapAxis(call[1].integer(), input.rank);
  const Tensor padded = AtLeastOneAxis(input);
  const int64_t size = padded.sizes[axis], window = call[2].integer(), step = call[3].integer();
  if (window < 0 || window > size || step <= 0) {
    Fail("cannot take windows of ", window, " by steps of ", step, " along axis ", axis,
         " of shape ", Sizes(input));
  }
  Region view(input);
  if (input.rank > 0) {
    view.sizes[axis] = (size - window) / step + 1;
    if (view.sizes[axis] > 1) view.strides[axis] *= step;
  }
  view.sizes.push_back(window);
  view.strides.push_back(padded.strides[axis]);
  view.SetAsView(call);
}

bool LiesWithin(const Region& view, int64_t count) {
  if (view.sizes.size() != view.strides.size() || view.offset < 0) return false;
  const bool is_empty = CheckedProduct(view.sizes) == 0;
  __int128 last = view.offset;
  for (int axis = 0; axis < view.sizes.size(); ++axis) {
    if (view.strides[axis] < 0) return false;
    last += __int128{view.sizes[axis] - 1} * view.strides[axis];
  }
  return is_empty || last < count;
}

// The strides and the offset count the input's elements in row-major order, whatever its layout.
void AsStrided(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  Region view(input);
  view.sizes = call[1].dims();
  view.strides = call[2].dims();
  view.offset = call[3].is_none() ? 0 : call[3].integer();
  if (!LiesWithin(view, Numel(input))) {
    Fail("shape ", view.sizes, " with strides ", view.strides, " and offset ", view.offset,
         " does not lie within shape ", Sizes(input));
  }
  // A stride that is never taken may be any number, and must not reach other arithmetic.
  for (int axis = 0; axis < view.sizes.size(); ++axis) {
    if (view.sizes[axis] == 1 || Product(view.sizes) == 0) view.strides[axis] = 1;
  }
  if (space.is_planning() && IsDense(input)) return view.SetAsView(call);
  const Tensor row_major = space.Read(input, input.dtype);
  if (space.is_planning()) return call.SetOutput(input.dtype, view.sizes);
  ConvertTensor(call.output(), view.In(row_major));
}

constexpr Definition kOperators[] = {
    Declare<AsStrided>("aten::as_strided_copy.out"),
    Declare<Diagonal>("aten::diagonal_copy.out", Phases::kPlanOnly),
    Declare<NarrowAxis>("aten::narrow_copy.out", Phases::kPlanOnly),
    Declare<SplitEvenly>("aten::split_copy.Tensor_out", Phases::kPlanOnly),
    Declare<TransposeMatrix>("aten::t_copy.out", Phases::kPlanOnly),
    Declare<Transpose>("aten::transpose_copy.int_out", Phases::kPlanOnly),
    Declare<Unbind>("aten::unbind_copy.int_out", Phases::kPlanOnly),
    Declare<Unfold>("aten::unfold_copy.out", Phases::kPlanOnly),
};

}  // namespace

OperatorFamily striding_operators() { return kOperators; }

}  // namespace pterun
