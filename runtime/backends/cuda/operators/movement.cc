// Operators that move elements, or make them from numbers.

#include "runtime/backends/cuda/copy.h"
#include "runtime/backends/cuda/operator.h"
#include "runtime/backends/cuda/strided.h"
#include "runtime/toolkit/shapes.h"

namespace pterun::cuda {
namespace {

// For an operator that needs no scratch memory, and has nothing to do if its output is empty.
template <void (*kMove)(const Call&, CopyBatch&)>
void Batched(Work& work) {
  if (work.is_planning() || Numel(work.call.output()) == 0) return;
  CopyBatch batch(work.stream());
  kMove(work.call, batch);
  batch.Finish();
}

// Whether it converts nothing to or from a complex dtype.
bool KeepsComplexApart(const Call& call) {
  const DType dtype = call.output_count() > 0 ? call.output().dtype : call[0].tensor().dtype;
  const auto fits = [&](const Argument& argument) {
    if (argument.kind() != PTERUN_KIND_TENSOR) return true;
    const DType own = argument.tensor().dtype;
    return own == dtype || (!IsComplex(own) && !IsComplex(dtype));
  };
  for (size_t i = 0; i < call.input_count(); ++i) {
    if (!fits(call[i])) return false;
    for (size_t item = 0; call[i].kind() == PTERUN_KIND_LIST && item < call[i].count(); ++item) {
      if (!fits(call[i][item])) return false;
    }
  }
  return true;
}

consteval Implementation Moving(OperatorName name, Work::Function function) {
  return Standard(name, function, KeepsComplexApart);
}

// ---- Copies. The runtime calls none whose output is a view. ----

void Convert(Work& work) { work.Copy(work.call.output(), work.call[0].tensor()); }

void CopySource(Work& work) {
  const Tensor& output = work.call.output();
  work.Copy(output, Broadcast(work.call[1].tensor(), Sizes(output)));
}

void CopyInPlace(Work& work) {
  const Tensor& target = work.call[0].tensor();
  work.Copy(target, Broadcast(work.call[1].tensor(), Sizes(target)));
}

// The output holds the input's bytes in row-major order, whatever its own shape and dtype.
void Reinterpret(Work& work) {
  const Tensor& input = work.call[0].tensor();
  work.Copy(DenseTensor(work.call.output().data, input.dtype, Sizes(input)), input);
}

// The strides and the offset count the input's elements in row-major order.
void AsStrided(Work& work) {
  const Call& call = work.call;
  const Tensor row_major = work.Read(call[0].tensor(), call[0].tensor().dtype);
  if (work.is_planning() || Numel(call.output()) == 0) return;
  Region view(call.output());
  view.strides = call[2].dims();
  view.offset = call[3].is_none() ? 0 : call[3].integer();
  work.Copy(call.output(), view.In(row_major));
}

// (row, index). The executor keeps the rows of the loop's earlier turns.
void StackRow(const Call& call, CopyBatch& batch) {
  const Tensor& output = call.output();
  batch.Copy(Region(output).Select(0, call[1].integer()).In(output), call[0].tensor());
}

void Concatenate(const Call& call, CopyBatch& batch) {
  const Tensor& output = call.output();
  const int axis = WrapAxis(call[1].integer(), output.rank);
  int64_t start = 0;
  for (size_t i = 0; i < call[0].count(); ++i) {
    const Tensor& part = call[0][i].tensor();
    if (Numel(part) == 0) continue;
    batch.Copy(Narrow(output, axis, start, part.sizes[axis]), part);
    start += part.sizes[axis];
  }
}

void Stack(const Call& call, CopyBatch& batch) {
  const Tensor& output = call.output();
  const int axis = WrapAxis(call[1].integer(), output.rank);
  for (size_t i = 0; i < call[0].count(); ++i) {
    batch.Copy(Region(output).Select(axis, int64_t(i)).In(output), call[0][i].tensor());
  }
}

// Copies input 0 but for `length` positions from `start` along an axis.
void CopyAround(const Call& call, CopyBatch& batch, int axis, int64_t start, int64_t length) {
  const Tensor &output = call.output(), &input = call[0].tensor();
  const int64_t end = start + length, rest = input.sizes[axis] - end;
  batch.Copy(Narrow(output, axis, 0, start), Narrow(input, axis, 0, start));
  batch.Copy(Narrow(output, axis, end, rest), Narrow(input, axis, end, rest));
}

// (input, source, axis, start?, end?, step)
void SliceScatter(const Call& call, CopyBatch& batch) {
  const Tensor& output = call.output();
  const int axis = ExistingAxis(call[2].integer(), output.rank);
  const Region part = Region(output).Slice(call, 2);
  if (call[5].integer() == 1) {
    CopyAround(call, batch, axis, part.offset / output.strides[axis], part.sizes[axis]);
  } else {
    batch.Copy(output, call[0].tensor());
    batch.Finish();
  }
  batch.Copy(part.In(output), call[1].tensor());
}

// (input, source, axis, index)
void SelectScatter(const Call& call, CopyBatch& batch) {
  const Tensor& output = call.output();
  const int axis = ExistingAxis(call[2].integer(), output.rank);
  const Region part = Region(output).Select(axis, call[3].integer());
  CopyAround(call, batch, axis, part.offset / output.strides[axis], 1);
  batch.Copy(part.In(output), call[1].tensor());
}

// ---- Padding ----

enum class Border { kConstant, kReflect, kReplicate };

// Cuts each axis from `axis` on into two margins and a middle. The amounts come in pairs, from the
// last axis backwards, and a negative one crops.
void PadFrom(int axis, Border border, const Call& call, CopyBatch& batch, const Tensor& to,
             const Tensor& from) {
  if (axis == to.rank) return batch.Copy(to, from);
  const int64_t before = call[1][2 * (to.rank - 1 - axis)].integer();
  const int64_t size = to.sizes[axis], last = from.sizes[axis] - 1;
  const int64_t begin = std::clamp<int64_t>(before, 0, size);
  const int64_t end = std::clamp<int64_t>(std::min(before, size) + last + 1, begin, size);
  // `length` positions from `start` on, which come from `source` on by steps of `step`.
  const auto pad = [&](int64_t start, int64_t length, int64_t source, int64_t step) {
    if (length == 0) return;
    const Tensor block = Narrow(to, axis, start, length);
    if (border == Border::kConstant && step != 1) return batch.Fill(block, call[2].as_tensor());
    Tensor origin = Narrow(from, axis, source, length);
    origin.strides[axis] *= step;
    PadFrom(axis + 1, border, call, batch, block, origin);
  };
  const bool reflects = border == Border::kReflect;
  pad(0, begin, reflects ? before : 0, -reflects);
  if (begin < end) pad(begin, end - begin, begin - before, 1);
  pad(end, size - end, reflects ? 2 * last - (end - before) : last, -reflects);
}

template <Border kBorder>
void Pad(const Call& call, CopyBatch& batch) {
  const Tensor& output = call.output();
  PadFrom(output.rank - int(call[1].count() / 2), kBorder, call, batch, output, call[0].tensor());
}

// ---- Rearrangement ----

void Flip(const Call& call, CopyBatch& batch) {
  Tensor backwards = call[0].tensor();
  const uint32_t axes = AxisSet(call[1].dims(), backwards.rank);
  for (int axis = 0; axis < backwards.rank; ++axis) {
    if (!(axes >> axis & 1)) continue;
    backwards = Narrow(backwards, axis, backwards.sizes[axis] - 1, backwards.sizes[axis]);
    backwards.strides[axis] *= -1;
  }
  batch.Copy(call.output(), backwards);
}

// Each shifted axis, from `axis` on, cuts the tensor into two blocks that trade places.
void RollFrom(int axis, const Dims& shifts, CopyBatch& batch, const Tensor& to,
              const Tensor& from) {
  if (axis == to.rank) return batch.Copy(to, from);
  const int64_t shift = shifts[axis], rest = to.sizes[axis] - shift;
  if (shift > 0) {
    RollFrom(axis + 1, shifts, batch, Narrow(to, axis, 0, shift), Narrow(from, axis, rest, shift));
  }
  RollFrom(axis + 1, shifts, batch, Narrow(to, axis, shift, rest), Narrow(from, axis, 0, rest));
}

// With no axes it rolls the flattened tensor, which the shape rule has made row-major.
void Roll(const Call& call, CopyBatch& batch) {
  const bool is_flat = call[2].count() == 0;
  const auto shaped = [&](const Tensor& tensor) {
    return is_flat ? DenseTensor(tensor.data, tensor.dtype, Dims{Numel(tensor)}) : tensor;
  };
  const Tensor output = shaped(call.output());
  Dims shifts = Dims::Filled(output.rank, 0);
  for (size_t i = 0; i < call[1].count(); ++i) {
    const int axis = is_flat ? 0 : ExistingAxis(call[2][i].integer(), output.rank);
    const int64_t size = output.sizes[axis];
    shifts[axis] = (shifts[axis] + call[1][i].integer() % size + size) % size;
  }
  RollFrom(0, shifts, batch, output, shaped(call[0].tensor()));
}

// The same elements, with one axis as two, of which the inner has this size.
Tensor SplitAxis(const Tensor& tensor, int axis, int64_t inner) {
  Region view(tensor);
  view.sizes[axis] = inner;
  view.sizes.insert(axis, tensor.sizes[axis] / inner);
  view.strides.insert(axis, tensor.strides[axis] * inner);
  return view.In(tensor);
}

void Repeat(const Call& call, CopyBatch& batch) {
  Tensor to = call.output();
  Region tile(call[0].tensor());
  for (int axis = to.rank - 1, own = tile.sizes.size() - 1; own >= 0; --axis, --own) {
    to = SplitAxis(to, axis, tile.sizes[own]);
    tile.sizes.insert(own, 1);
    tile.strides.insert(own, 0);
  }
  batch.Copy(to, Broadcast(tile.In(call[0].tensor()), Sizes(to)));
}

bool CanSplitEveryAxis(const Call& call) { return call[1].count() <= PTERUN_MAX_RANK / 2; }

// Between a deep tensor, [..., C r r, H, W], and a wide one, [..., C, H r, W r].
template <bool kWidens>
void PixelShuffle(const Call& call, CopyBatch& batch) {
  const int64_t factor = call[1].integer();
  const Tensor &input = call[0].tensor(), &output = call.output();
  const int first = input.rank - 3;
  const Tensor wide =
      SplitAxis(SplitAxis(kWidens ? output : input, first + 2, factor), first + 1, factor);
  const Tensor planes =
      SplitAxis(SplitAxis(kWidens ? input : output, first, factor), first, factor);
  Tensor deep = planes;
  for (int axis = first + 1; const int source : {3, 1, 4, 2}) {
    deep.sizes[axis] = planes.sizes[first + source];
    deep.strides[axis++] = planes.strides[first + source];
  }
  batch.Copy(kWidens ? wide : deep, kWidens ? deep : wide);
}

bool CanSplitTwoAxes(const Call& call) { return call[0].tensor().rank + 2 <= PTERUN_MAX_RANK; }

void LowerTriangle(Work& work) {
  const Tensor &input = work.call[0].tensor(), &output = work.call.output();
  Tensor diagonals = StridedTensor(nullptr, PTERUN_INT64, Sizes(input), {});
  diagonals.strides[input.rank - 2] = -1;
  diagonals.strides[input.rank - 1] = 1;
  const Strided<3> layout = StridedOver(output, input, diagonals);
  work.Launch(
      kLowerTriangle, GridFor(kLowerTriangle, layout.count),
      {output.data, input.data, int32_t(ElementSize(input.dtype)), work.call[1].integer(), layout});
}

// ---- Factories ----

template <size_t kValue>
void FillWithArgument(const Call& call, CopyBatch& batch) {
  const Tensor& output = call.output();
  if (call[kValue].kind() != PTERUN_KIND_TENSOR)
    return batch.Fill(output, call[kValue].as_tensor());
  batch.Copy(output, Broadcast(call[kValue].tensor(), Sizes(output)));
}

// Also serves as `empty`, whose result must not show what the memory held before.
template <int64_t kValue>
void FillWithConstant(const Call& call, CopyBatch& batch) {
  int64_t value = kValue;
  batch.Fill(call.output(), DenseTensor(&value, PTERUN_INT64, {}));
}

// (start, end, step), or the end alone.
void Arange(Work& work) {
  const Call& call = work.call;
  const Tensor& output = call.output();
  const DType working = IsFloating(output.dtype) ? PTERUN_FLOAT64 : PTERUN_INT64;
  const bool has_start = call.input_count() > 1;
  work.Launch(kArange, GridFor(kArange, Numel(output)),
              {output.data, output.dtype, Numel(output),
               has_start ? NumberAs(working, call[0].as_tensor()) : EncodeInteger(0, working),
               has_start ? NumberAs(working, call[2].as_tensor()) : EncodeInteger(1, working)});
}

bool CanCount(const Call& call) { return IsReal(call) && call.output().dtype != PTERUN_BOOL; }

constexpr Implementation kOperators[] = {
    Moving("aten::_to_copy.out", Convert),
    Standard("aten::arange.out", Arange, CanCount),
    Standard("aten::arange.start_out", Arange, CanCount),
    Moving("aten::as_strided_copy.out", AsStrided),
    Moving("aten::cat.out", Batched<Concatenate>),
    Moving("aten::constant_pad_nd.out", Batched<Pad<Border::kConstant>>),
    Moving("aten::copy.out", CopySource),
    Moving("aten::copy_", CopyInPlace),
    Moving("aten::empty.out", Batched<FillWithConstant<0>>),
    Moving("aten::fill.Scalar_out", Batched<FillWithArgument<1>>),
    Moving("aten::fill.Tensor_out", Batched<FillWithArgument<1>>),
    Moving("aten::flip.out", Batched<Flip>),
    Moving("aten::full.out", Batched<FillWithArgument<1>>),
    Moving("aten::full_like.out", Batched<FillWithArgument<1>>),
    Moving("aten::ones.out", Batched<FillWithConstant<1>>),
    Standard("aten::pixel_shuffle.out", Batched<PixelShuffle<true>>, CanSplitTwoAxes),
    Standard("aten::pixel_unshuffle.out", Batched<PixelShuffle<false>>, CanSplitTwoAxes),
    Moving("aten::reflection_pad1d.out", Batched<Pad<Border::kReflect>>),
    Moving("aten::reflection_pad2d.out", Batched<Pad<Border::kReflect>>),
    Moving("aten::reflection_pad3d.out", Batched<Pad<Border::kReflect>>),
    Standard("aten::repeat.out", Batched<Repeat>, CanSplitEveryAxis),
    Moving("aten::replication_pad1d.out", Batched<Pad<Border::kReplicate>>),
    Moving("aten::replication_pad2d.out", Batched<Pad<Border::kReplicate>>),
    Moving("aten::replication_pad3d.out", Batched<Pad<Border::kReplicate>>),
    Moving("aten::roll.out", Batched<Roll>),
    Moving("aten::scalar_tensor.out", Batched<FillWithArgument<0>>),
    Moving("aten::select_scatter.out", Batched<SelectScatter>),
    Moving("aten::slice_scatter.out", Batched<SliceScatter>),
    Moving("aten::stack.out", Batched<Stack>),
    Moving("aten::tril.out", LowerTriangle),
    Standard("aten::view_as_complex_copy.out", Reinterpret, nullptr),
    Standard("aten::view_as_real_copy.out", Reinterpret, nullptr),
    Moving("aten::view_copy.out", Reinterpret),
    Moving("aten::zeros.out", Batched<FillWithConstant<0>>),
    Moving("dim_order_ops::_empty_dim_order.out", Batched<FillWithConstant<0>>),
    Moving("dim_order_ops::_to_dim_order_copy.out", Convert),
    Moving("executorch_prim::et_copy_index.tensor", Batched<StackRow>),
    Moving("executorch_prim::et_view.default", Reinterpret),
};

}  // namespace

Family movement_operators() { return kOperators; }

}  // namespace pterun::cuda
