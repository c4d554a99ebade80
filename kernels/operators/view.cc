// Operators that only rearrange or pick elements. Each describes its result as a view of its input,
// and the executor copies only where sharing would be unsafe.

#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"

namespace pterun {
namespace {

struct View {
  explicit View(Call call)
      : call(call), input(call[0].tensor()), sizes(Sizes(input)), strides(Strides(input)) {}

  int Axis(size_t argument) const { return WrapAxis(call[argument].integer(), input.rank); }
  int ExistingAxis(size_t argument) const {
    if (input.rank == 0) Fail("the input has no axes");
    return Axis(argument);
  }
  void Drop(int axis) {
    sizes.erase(axis);
    strides.erase(axis);
  }
  void Finish(int64_t offset = 0, size_t output = 0) const {
    call.SetView(sizes, strides, offset, output);
  }

  Call call;
  const Tensor& input;
  Dims sizes;
  Dims strides;
};

struct Identity : View {
  using View::View;
  void Infer() { Finish(); }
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
    Finish();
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

struct Slice : View {
  using View::View;
  void Infer() {
    const int axis = ExistingAxis(1);
    const int64_t size = sizes[axis];
    const auto bound = [&](size_t argument, int64_t fallback) {
      const int64_t position = call[argument].is_none() ? fallback : call[argument].integer();
      return std::clamp<int64_t>(position < 0 ? position + size : position, 0, size);
    };
    if (call[4].integer() <= 0) Fail("the step is ", call[4].integer(), ", but must be positive");
    const int64_t step = std::min(call[4].integer(), size + 1);
    const int64_t start = bound(2, 0);
    sizes[axis] = CeilDiv(std::max(bound(3, size), start) - start, step);
    strides[axis] *= step;
    Finish(start * input.strides[axis]);
  }
};

struct Select : View {
  using View::View;
  void Infer() {
    const int axis = ExistingAxis(1);
    const int64_t index = call[2].integer();
    if (index < -sizes[axis] || index >= sizes[axis]) {
      Fail("index ", index, " is out of range for axis ", axis, " of shape ", sizes);
    }
    const int64_t offset = (index < 0 ? index + sizes[axis] : index) * strides[axis];
    Drop(axis);
    Finish(offset);
  }
};

struct Squeeze : View {
  using View::View;
  void Infer() {
    uint32_t named = 0;
    for (const int64_t axis : call[1].dims()) named |= 1u << WrapAxis(axis, input.rank);
    for (int axis = input.rank - 1; axis >= 0; --axis) {
      if ((named >> axis & 1) && sizes[axis] == 1) Drop(axis);
    }
    Finish();
  }
};

struct Unsqueeze : View {
  using View::View;
  void Infer() {
    const int axis = WrapAxis(call[1].integer(), input.rank + 1);
    sizes.insert(axis, 1);
    strides.insert(axis, 1);
    Finish();
  }
};

struct Split : View {
  using View::View;
  void Infer() {
    const int axis = ExistingAxis(2);
    int64_t start = 0;
    for (size_t part = 0; part < call[1].count(); ++part) {
      sizes[axis] = call[1][part].integer();
      if (sizes[axis] < 0 || sizes[axis] > input.sizes[axis] - start) Refuse(axis);
      Finish(start * strides[axis], part);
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
    Declare<Expand>("aten::expand_copy.out", 3, kView),
    Declare<Permute>("aten::permute_copy.out", 2, kView),
    Declare<Select>("aten::select_copy.int_out", 3, kView),
    Declare<Slice>("aten::slice_copy.Tensor_out", 5, kView),
    Declare<Split>("aten::split_with_sizes_copy.out", 3, kView),
    Declare<Squeeze>("aten::squeeze_copy.dims_out", 2, kView),
    Declare<Unsqueeze>("aten::unsqueeze_copy.out", 2, kView),
    Declare<Reshape>("aten::view_copy.out", 2, kView),
    Declare<Identity>("dim_order_ops::_clone_dim_order.out", 3, kView),
    Declare<Reshape>("executorch_prim::et_view.default", 2, kView),
};

}  // namespace

OperatorFamily view_operators() { return kOperators; }

}  // namespace pterun
