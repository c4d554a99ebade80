// Operators that only rearrange or pick elements. Each describes its result as a view of its input,
// and the executor copies only where sharing would be unsafe.

#include "kernels/core/operator.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

void Identity(Workspace& space) { Region(space.call[0].tensor()).SetAsView(space.call); }

void Permute(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  Dims axes = call[1].dims();
  for (int64_t& axis : axes) axis = WrapAxis(axis, input.rank);
  if (axes.size() != input.rank || !IsPermutation(axes)) {
    Fail(call[1].dims(), " is not a permutation of the axes of ", Sizes(input));
  }
  Region view(input);
  for (int i = 0; i < input.rank; ++i) {
    view.sizes[i] = input.sizes[axes[i]];
    view.strides[i] = input.strides[axes[i]];
  }
  view.SetAsView(call);
}

void Expand(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  Dims wanted = call[1].dims();
  const int added = wanted.size() - input.rank;
  for (int axis = std::max(added, 0); axis < wanted.size(); ++axis) {
    if (wanted[axis] == -1) wanted[axis] = input.sizes[axis - added];
  }
  call.SetView(wanted, Strides(Broadcast(input, wanted)));
}

void SliceAxis(Workspace& space) {
  const Call& call = space.call;
  Region(call[0].tensor()).Slice(call, 1).SetAsView(call);
}

void SelectPosition(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  Region(input)
      .Select(ExistingAxis(call[1].integer(), input.rank), call[2].integer())
      .SetAsView(call);
}

void Squeeze(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  const uint32_t named = AxisSet(call[1].axes(), input.rank);
  Region view(input);
  for (int axis = input.rank - 1; axis >= 0; --axis) {
    if ((named >> axis & 1) && input.sizes[axis] == 1) view.Select(axis, 0);
  }
  view.SetAsView(call);
}

void Unsqueeze(Workspace& space) {
  const Call& call = space.call;
  Region view(call[0].tensor());
  const int axis = WrapAxis(call[1].integer(), view.sizes.size() + 1);
  view.sizes.insert(axis, 1);
  view.strides.insert(axis, 1);
  view.SetAsView(call);
}

void Split(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  const int axis = ExistingAxis(call[2].integer(), input.rank);
  const auto refuse = [&] {
    Fail("the parts do not add up to axis ", axis, " of shape ", Sizes(input));
  };
  Dims sizes = Sizes(input);
  int64_t start = 0;
  for (size_t part = 0; part < call[1].count(); ++part) {
    sizes[axis] = call[1][part].integer();
    if (sizes[axis] < 0 || sizes[axis] > input.sizes[axis] - start) refuse();
    call.SetView(sizes, Strides(input), start * input.strides[axis], part);
    start += sizes[axis];
  }
  if (start != input.sizes[axis]) refuse();
}

// Strides that give the tensor's elements, in row-major order, another shape; if there are any.
std::optional<Dims> ReshapedStrides(const Tensor& tensor, const Dims& sizes) {
  if (IsDense(tensor)) return DenseStrides(sizes);
  Dims strides = Dims::Filled(sizes.size(), 1);
  // Going outwards, `run` elements of the input remain that are evenly `stride` apart.
  int next = tensor.rank - 1;
  int64_t run = 1, stride = 1;
  for (int axis = sizes.size() - 1; axis >= 0; --axis) {
    for (; run % sizes[axis] != 0; --next) {
      if (tensor.sizes[next] == 1) continue;
      if (run == 1) stride = tensor.strides[next];
      if (tensor.strides[next] != stride * run) return std::nullopt;
      run *= tensor.sizes[next];
    }
    strides[axis] = stride;
    run /= sizes[axis];
    stride *= sizes[axis];
  }
  return strides;
}

void Reshape(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  if (space.is_planning()) {
    const Dims sizes = ResolveShape(call[1].dims(), Numel(input));
    const std::optional<Dims> strides = ReshapedStrides(input, sizes);
    if (strides) return call.SetView(sizes, *strides);
    return call.SetOutput(input.dtype, sizes);
  }
  const Tensor output = DenseTensor(call.output().data, input.dtype, Sizes(input));
  Check(pterun_tensor_copy(&output, &input));
}

constexpr Definition kOperators[] = {
    Declare<Identity>("aten::alias_copy.out", Phases::kPlanOnly),
    Declare<Identity>("aten::clone.out", Phases::kPlanOnly),
    Declare<Identity>("aten::detach_copy.out", Phases::kPlanOnly),
    Declare<Expand>("aten::expand_copy.out", Phases::kPlanOnly),
    Declare<Identity>("aten::lift_fresh_copy.out", Phases::kPlanOnly),
    Declare<Permute>("aten::permute_copy.out", Phases::kPlanOnly),
    Declare<SelectPosition>("aten::select_copy.int_out", Phases::kPlanOnly),
    Declare<SliceAxis>("aten::slice_copy.Tensor_out", Phases::kPlanOnly),
    Declare<Split>("aten::split_with_sizes_copy.out", Phases::kPlanOnly),
    Declare<Squeeze>("aten::squeeze_copy.dim_out", Phases::kPlanOnly),
    Declare<Squeeze>("aten::squeeze_copy.dims_out", Phases::kPlanOnly),
    Declare<Unsqueeze>("aten::unsqueeze_copy.out", Phases::kPlanOnly),
    Declare<Reshape>("aten::view_copy.out"),
    Declare<Identity>("dim_order_ops::_clone_dim_order.out", Phases::kPlanOnly),
    Declare<Identity>("et_copy::_d2h_copy.out", Phases::kPlanOnly),
    Declare<Identity>("et_copy::_h2d_copy.out", Phases::kPlanOnly),
    Declare<Reshape>("executorch_prim::et_view.default"),
};

}  // namespace

OperatorFamily view_operators() { return kOperators; }

}  // namespace pterun
