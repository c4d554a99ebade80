// Operators that only rearrange or pick elements. Each describes its result as a view of its input,
// and the executor copies only where sharing would be unsafe.

#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"

namespace pterun {
namespace {

struct View : Region {
  explicit View(Call call) : Region(call[0].tensor()), call(call), input(call[0].tensor()) {}

  Call call;
  const Tensor& input;
};

struct Identity : View {
  using View::View;
  void Infer() { SetAsView(call); }
};

struct Permute : View {
  using View::View;
  void Infer() {
    Dims axes = call[1].dims();
    for (int64_t& axis : axes) axis = WrapAxis(axis, input.rank);
    if (axes.size() != input.rank || !IsPermutation(axes)) {
      Fail(call[1].dims(), " is not a permutation of the axes of ", sizes);
    }
    for (int i = 0; i < input.rank; ++i) {
      sizes[i] = input.sizes[axes[i]];
      strides[i] = input.strides[axes[i]];
    }
    SetAsView(call);
  }
};

struct Expand : View {
  using View::View;
  void Infer() {
    Dims wanted = call[1].dims();
    const int added = wanted.size() - input.rank;
    for (int axis = std::max(added, 0); axis < wanted.size(); ++axis) {
      if (wanted[axis] == -1) wanted[axis] = input.sizes[axis - added];
    }
    call.SetView(wanted, Strides(Broadcast(input, wanted)));
  }
};

struct SliceAxis : View {
  using View::View;
  void Infer() { Slice(call, 1).SetAsView(call); }
};

struct SelectPosition : View {
  using View::View;
  void Infer() {
    Select(ExistingAxis(call[1].integer(), input.rank), call[2].integer()).SetAsView(call);
  }
};

struct Squeeze : View {
  using View::View;
  void Infer() {
    const uint32_t named = AxisSet(call[1].axes(), input.rank);
    for (int axis = input.rank - 1; axis >= 0; --axis) {
      if ((named >> axis & 1) && sizes[axis] == 1) Select(axis, 0);
    }
    SetAsView(call);
  }
};

struct Unsqueeze : View {
  using View::View;
  void Infer() {
    const int axis = WrapAxis(call[1].integer(), input.rank + 1);
    sizes.insert(axis, 1);
    strides.insert(axis, 1);
    SetAsView(call);
  }
};

struct Split : View {
  using View::View;
  void Infer() {
    const int axis = ExistingAxis(call[2].integer(), input.rank);
    int64_t start = 0;
    for (size_t part = 0; part < call[1].count(); ++part) {
      sizes[axis] = call[1][part].integer();
      if (sizes[axis] < 0 || sizes[axis] > input.sizes[axis] - start) Refuse(axis);
      call.SetView(sizes, strides, start * strides[axis], part);
      start += sizes[axis];
    }
    if (start != input.sizes[axis]) Refuse(axis);
  }
  [[noreturn]] void Refuse(int axis) const {
    Fail("the parts do not add up to axis ", axis, " of shape ", Sizes(input));
  }
};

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

struct Reshape {
  Call call;

  void Infer() const {
    const Tensor& input = call[0].tensor();
    const Dims sizes = ResolveShape(call[1].dims(), Numel(input));
    if (const std::optional<Dims> strides = ReshapedStrides(input, sizes))
      return call.SetView(sizes, *strides);
    call.SetOutput(input.dtype, sizes);
  }

  void Run() const {
    const Tensor& input = call[0].tensor();
    const Tensor output = DenseTensor(call.output().data, input.dtype, Sizes(input));
    Check(pterun_tensor_copy(&output, &input));
  }
};

constexpr uint32_t kView = PTERUN_OPERATOR_MAY_VIEW;

constexpr pterun_operator kOperators[] = {
    Declare<Identity>("aten::alias_copy.out", 1, kView),
    Declare<Identity>("aten::clone.out", 2, kView),
    Declare<Identity>("aten::detach_copy.out", 1, kView),
    Declare<Expand>("aten::expand_copy.out", 3, kView),
    Declare<Identity>("aten::lift_fresh_copy.out", 1, kView),
    Declare<Permute>("aten::permute_copy.out", 2, kView),
    Declare<SelectPosition>("aten::select_copy.int_out", 3, kView),
    Declare<SliceAxis>("aten::slice_copy.Tensor_out", 5, kView),
    Declare<Split>("aten::split_with_sizes_copy.out", 3, kView),
    Declare<Squeeze>("aten::squeeze_copy.dim_out", 2, kView),
    Declare<Squeeze>("aten::squeeze_copy.dims_out", 2, kView),
    Declare<Unsqueeze>("aten::unsqueeze_copy.out", 2, kView),
    Declare<Reshape>("aten::view_copy.out", 2, kView),
    Declare<Identity>("dim_order_ops::_clone_dim_order.out", 3, kView),
    Declare<Identity>("et_copy::_d2h_copy.out", 1, kView),
    Declare<Identity>("et_copy::_h2d_copy.out", 1, kView),
    Declare<Reshape>("executorch_prim::et_view.default", 2, kView),
};

}  // namespace

OperatorFamily view_operators() { return kOperators; }

}  // namespace pterun
