// The views that the exporter seldom leaves in a program. view.cc has the common ones.

#include "kernels/core/convert.h"
#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"

namespace pterun {
namespace {

struct View : Region {
  explicit View(Call call) : Region(call[0].tensor()), call(call), input(call[0].tensor()) {}

  int Axis(size_t argument) const { return ExistingAxis(call[argument].integer(), input.rank); }
  void Swap(int a, int b) {
    std::swap(sizes[a], sizes[b]);
    std::swap(strides[a], strides[b]);
  }

  Call call;
  const Tensor& input;
};

struct Transpose : View {
  using View::View;
  void Infer() {
    Swap(WrapAxis(call[1].integer(), input.rank), WrapAxis(call[2].integer(), input.rank));
    SetAsView(call);
  }
};

struct TransposeMatrix : View {
  using View::View;
  void Infer() {
    if (input.rank > 2) Fail("the input has shape ", sizes, ", but may have at most 2 axes");
    if (input.rank == 2) Swap(0, 1);
    SetAsView(call);
  }
};

struct NarrowAxis : View {
  using View::View;
  void Infer() {
    const int axis = Axis(1);
    const int64_t given = call[2].integer(), length = call[3].integer();
    const int64_t start = given < 0 ? given + sizes[axis] : given;
    if (start < 0 || length < 0 || length > sizes[axis] - start) {
      Fail(length, " positions from ", given, " do not fit axis ", axis, " of shape ", sizes);
    }
    Slice(axis, start, start + length).SetAsView(call);
  }
};

// The last part may be shorter. An empty axis gives one empty part.
struct SplitEvenly : View {
  using View::View;
  void Infer() {
    const int axis = Axis(2);
    const int64_t size = sizes[axis], length = std::min(call[1].integer(), size);
    if (length < std::min<int64_t>(size, 1))
      Fail("cannot split axis ", axis, " of shape ", sizes, " into parts of ", length);
    const int64_t parts = size == 0 ? 1 : CeilDiv(size, length);
    for (int64_t part = 0; part < parts; ++part)
      Region(input).Slice(axis, part * length, (part + 1) * length).SetAsView(call, part);
  }
};

struct Unbind : View {
  using View::View;
  void Infer() {
    const int axis = Axis(1);
    for (int64_t part = 0; part < sizes[axis]; ++part)
      Region(input).Select(axis, part).SetAsView(call, part);
  }
};

struct Diagonal : View {
  using View::View;
  void Infer() {
    const int rows = Axis(2), columns = Axis(3);
    if (rows == columns) Fail("a diagonal needs two axes, but both are axis ", rows);
    const int64_t shift = std::clamp(call[1].integer(), -kMaxBytes, kMaxBytes);
    Slice(shift < 0 ? rows : columns, std::abs(shift), INT64_MAX);
    const int64_t length = std::min(sizes[rows], sizes[columns]);
    const int64_t stride = length > 1 ? strides[rows] + strides[columns] : 1;
    for (const int axis : {std::max(rows, columns), std::min(rows, columns)}) {
      sizes.erase(axis);
      strides.erase(axis);
    }
    sizes.push_back(length);
    strides.push_back(stride);
    SetAsView(call);
  }
};

// Windows along an axis, whose elements go on a new last axis.
struct Unfold : View {
  using View::View;
  void Infer() {
    const int axis = WrapAxis(call[1].integer(), input.rank);
    const Tensor padded = AtLeastOneAxis(input);
    const int64_t size = padded.sizes[axis], window = call[2].integer(), step = call[3].integer();
    if (window < 0 || window > size || step <= 0) {
      Fail("cannot take windows of ", window, " by steps of ", step, " along axis ", axis,
           " of shape ", sizes);
    }
    if (input.rank > 0) {
      sizes[axis] = (size - window) / step + 1;
      if (sizes[axis] > 1) strides[axis] *= step;
    }
    sizes.push_back(window);
    strides.push_back(padded.strides[axis]);
    SetAsView(call);
  }
};

// The strides and the offset count the input's elements in row-major order, whatever its layout.
struct AsStrided : View {
  explicit AsStrided(Call call) : View(call) {
    sizes = call[1].dims();
    strides = call[2].dims();
    offset = call[3].is_none() ? 0 : call[3].integer();
    if (!Fits()) {
      Fail("shape ", sizes, " with strides ", strides, " and offset ", offset,
           " does not lie within shape ", Sizes(input));
    }
    // A stride that is never taken may be any number, and must not reach other arithmetic.
    for (int axis = 0; axis < sizes.size(); ++axis) {
      if (sizes[axis] == 1 || Product(sizes) == 0) strides[axis] = 1;
    }
  }

  bool Fits() const {
    if (sizes.size() != strides.size() || offset < 0) return false;
    const bool is_empty = CheckedProduct(sizes) == 0;
    __int128 last = offset;
    for (int axis = 0; axis < sizes.size(); ++axis) {
      if (strides[axis] < 0) return false;
      last += __int128{sizes[axis] - 1} * strides[axis];
    }
    return is_empty || last < Numel(input);
  }

  void Infer() const {
    if (IsDense(input)) return SetAsView(call);
    call.SetOutput(input.dtype, sizes);
    call.ReserveScratch(Bytes(input));
  }

  void Run() const {
    const Tensor row_major = DenseTensor(call.scratch<void>(), input.dtype, Sizes(input));
    ConvertTensor(row_major, input);
    ConvertTensor(call.output(), In(row_major));
  }
};

constexpr uint32_t kView = PTERUN_OPERATOR_MAY_VIEW;

constexpr pterun_operator kOperators[] = {
    Declare<AsStrided>("aten::as_strided_copy.out", 4, kView),
    Declare<Diagonal>("aten::diagonal_copy.out", 4, kView),
    Declare<NarrowAxis>("aten::narrow_copy.out", 4, kView),
    Declare<SplitEvenly>("aten::split_copy.Tensor_out", 3, kView),
    Declare<TransposeMatrix>("aten::t_copy.out", 1, kView),
    Declare<Transpose>("aten::transpose_copy.int_out", 3, kView),
    Declare<Unbind>("aten::unbind_copy.int_out", 2, kView),
    Declare<Unfold>("aten::unfold_copy.out", 4, kView),
};

}  // namespace

OperatorFamily striding_operators() { return kOperators; }

}  // namespace pterun
