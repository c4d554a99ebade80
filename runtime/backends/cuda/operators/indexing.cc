// Operators that pick elements by tensors of integers. Masks are left to the CPU.

#include "runtime/backends/cuda/device/indexing.h"

#include "runtime/backends/cuda/copy.h"
#include "runtime/backends/cuda/operator.h"
#include "runtime/backends/cuda/strided.h"
#include "runtime/toolkit/shapes.h"

namespace pterun::cuda {
namespace {

using indexing::kFirstIndex;
using indexing::kMaxIndices;
using indexing::Layout;

// The elements of a tensor that indices pick, as a tensor of shape `sizes`.
class Selection {
 public:
  Selection(const Tensor& source, bool wraps) : source_(source), wraps_(wraps) {}

  // tensor[indices]. The index axes go where the indices are if those are next to each other, and
  // first if not.
  static Selection ByList(const Tensor& source, const Argument& list) {
    if (list.count() > size_t(source.rank)) Fail("there are too many indices");
    Dims axes, index_sizes;
    for (size_t axis = 0; axis < list.count(); ++axis) {
      if (list[axis].is_none()) continue;
      axes.push_back(int64_t(axis));
      index_sizes = BroadcastShapes(index_sizes, Sizes(list[axis].tensor()));
    }
    const bool adjacent = !axes.empty() && axes[axes.size() - 1] - axes[0] == axes.size() - 1;
    Selection selection(source, /*wraps=*/true);
    for (int axis = 0; adjacent && axis < axes[0]; ++axis) selection.Keep(axis);
    selection.AddEntryAxes(index_sizes);
    for (const int64_t axis : axes) selection.AddIndex(list[axis].tensor(), int(axis));
    for (int axis = adjacent ? int(axes[0]) : 0; axis < source.rank; ++axis) {
      if (std::ranges::count(axes, axis) == 0) selection.Keep(axis);
    }
    return selection;
  }

  // The index's axes take the place of one.
  static Selection OfSlices(const Tensor& source, const Tensor& index, int axis) {
    Selection selection(source, /*wraps=*/false);
    for (int before = 0; before < axis; ++before) selection.Keep(before);
    selection.AddEntryAxes(Sizes(index));
    selection.AddIndex(index, axis);
    for (int after = axis + 1; after < source.rank; ++after) selection.Keep(after);
    return selection;
  }

  // That of gather and scatter: the index's own position, but for one axis.
  static Selection AlongAxis(const Tensor& source, const Tensor& index, int axis) {
    Selection selection(source, /*wraps=*/false);
    selection.sizes_ = Sizes(index);
    selection.strides_ = Strides(source);
    selection.strides_[axis] = 0;
    selection.first_entry_axis_ = axis;
    selection.end_entry_axis_ = axis + 1;
    selection.shares_indices_ = Numel(index) == index.sizes[axis];
    selection.AddIndex(index, axis);
    return selection;
  }

  const Dims& sizes() const { return sizes_; }

  // A line whose indices do not ascend is written by one thread, so a few long ones take longer
  // than the CPU and its copies.
  bool IsWorthScattering() const {
    const int64_t entries =
        Product(DimSpan(sizes_).subspan(first_entry_axis_, end_entry_axis_ - first_entry_axis_));
    return entries <= 4096 || CheckedProduct(sizes_) / entries >= 32;
  }

  // `result` is row-major, and has as many elements.
  void Gather(Work& work, const Tensor& result) const {
    Layout layout =
        LayoutOver(DenseTensor(result.data, result.dtype, sizes_), Dims::Iota(sizes_.size()));
    const int32_t bytes = Widen(layout, Address(result));
    work.Launch(kGather, GridFor(kGather, layout.count),
                {result.data, source_.data, bytes, DescribeIndices(work), layout});
  }

  // `values` has the source's dtype.
  void Scatter(Work& work, const Tensor& values, bool accumulates) const {
    const Tensor from = Broadcast(values, sizes_);
    if (CheckedProduct(sizes_) == 0) return;
    Dims line_axes, entry_axes;
    for (int axis = 0; axis < sizes_.size(); ++axis) {
      const bool is_entry = axis >= first_entry_axis_ && axis < end_entry_axis_;
      (is_entry ? entry_axes : line_axes).push_back(axis);
    }
    Layout lines = LayoutOver(from, line_axes);
    const Layout entries = LayoutOver(from, entry_axes);
    const int32_t element_bytes = int32_t(ElementSize(source_.dtype));
    uint64_t addresses = Address(from);
    for (const int64_t axis : entry_axes) {
      if (sizes_[axis] > 1) addresses |= from.strides[axis] * element_bytes;
    }
    const int32_t bytes = accumulates ? element_bytes : Widen(lines, addresses);
    // Every block checks every index, so there are no more of them than run at once.
    const int64_t blocks = shares_indices_
                               ? std::min<int64_t>(GridFor(kScatter, lines.count * entries.count).x,
                                                   4 * work.gpu().multiprocessors())
                               : GridFor(kScatter, lines.count).x;
    work.Launch(kScatter, {blocks},
                {source_.data, from.data, source_.dtype, element_bytes, bytes, accumulates,
                 shares_indices_, DescribeIndices(work), Divisor(lines.count), lines, entries});
  }

 private:
  struct Index {
    Tensor tensor;  // It broadcasts to the axes before `end_axis`.
    int end_axis;
    int source_axis;
  };

  void Keep(int axis) {
    sizes_.push_back(source_.sizes[axis]);
    strides_.push_back(source_.strides[axis]);
  }

  void AddEntryAxes(DimSpan sizes) {
    first_entry_axis_ = sizes_.size();
    for (const int64_t size : sizes) {
      sizes_.push_back(size);
      strides_.push_back(0);
    }
    end_entry_axis_ = sizes_.size();
  }

  void AddIndex(const Tensor& index, int source_axis) {
    if (index_count_ == kMaxIndices) Unsupported("more than ", kMaxIndices, " indices on a GPU");
    indices_[index_count_++] = {index, sizes_.size(), source_axis};
  }

  // Over these axes alone, in their order.
  Layout LayoutOver(const Tensor& plain, const Dims& axes) const {
    Tensor operands[kFirstIndex + kMaxIndices] = {
        plain, StridedTensor(nullptr, source_.dtype, sizes_, strides_)};
    for (int i = 0; i < index_count_; ++i) {
      const Index& index = indices_[i];
      const Tensor spread = Broadcast(index.tensor, DimSpan(sizes_).first(index.end_axis));
      operands[kFirstIndex + i] = StridedTensor(nullptr, spread.dtype, sizes_, Strides(spread));
    }
    for (int axis = 0; axis < sizes_.size(); ++axis) {
      if (std::ranges::count(axes, axis) == 0) operands[0].sizes[axis] = 1;
    }
    return StridedInOrder<kFirstIndex + kMaxIndices>(operands, axes);
  }

  int32_t Widen(Layout& layout, uint64_t addresses) const {
    const int64_t bytes = ElementSize(source_.dtype);
    for (int i = 0; i < index_count_; ++i) {
      addresses |= source_.strides[indices_[i].source_axis] * bytes;
    }
    return WidenToWords(layout, bytes, addresses | Address(source_), kFirstIndex);
  }

  indexing::Indices DescribeIndices(const Work& work) const {
    indexing::Indices indices{index_count_, wraps_, work.fault(), {}};
    for (int i = 0; i < index_count_; ++i) {
      const auto& [tensor, end_axis, axis] = indices_[i];
      indices.of[i] = {tensor.data, tensor.dtype, source_.sizes[axis],
                       source_.strides[axis] * ElementSize(source_.dtype)};
    }
    return indices;
  }

  Tensor source_;
  bool wraps_;
  bool shares_indices_ = true;
  Dims sizes_;
  Dims strides_;  // In the source, where the indices stay the same.
  // The axes along which only the indices tell two elements apart.
  int first_entry_axis_ = 0;
  int end_entry_axis_ = 0;
  Index indices_[kMaxIndices] = {};
  int index_count_ = 0;
};

bool IsIndex(const Argument& argument) {
  return argument.tensor().dtype == PTERUN_INT64 || argument.tensor().dtype == PTERUN_INT32;
}

template <size_t kIndex>
bool HasIndex(const Call& call) {
  return IsIndex(call[kIndex]);
}

bool HasIndexList(const Call& call) {
  int count = 0;
  for (size_t i = 0; i < call[1].count(); ++i) {
    if (call[1][i].is_none()) continue;
    if (!IsIndex(call[1][i]) || ++count > kMaxIndices) return false;
  }
  return true;
}

// Makes the output row-major, and returns whether there is anything to gather now.
bool StartGathering(const Work& work) {
  work.Describe(Sizes(work.call.output()));
  return !work.is_planning() && Numel(work.call.output()) > 0;
}

void Embedding(Work& work) {
  if (!StartGathering(work)) return;
  const Call& call = work.call;
  Selection::OfSlices(call[0].tensor(), call[1].tensor(), 0).Gather(work, call.output());
}

void IndexSelect(Work& work) {
  if (!StartGathering(work)) return;
  const Call& call = work.call;
  const Tensor input = AtLeastOneAxis(call[0].tensor());
  Selection::OfSlices(input, call[2].tensor(), WrapAxis(call[1].integer(), input.rank))
      .Gather(work, call.output());
}

// Of a call that begins (input, axis, index), whose index is not empty.
Selection SelectAlongAxis(const Tensor& given, const Call& call) {
  const Tensor source = AtLeastOneAxis(given), index = AtLeastOneAxis(call[2].tensor());
  RequireRank(index, source.rank, "the index");
  return Selection::AlongAxis(source, index, WrapAxis(call[1].integer(), source.rank));
}

void Gather(Work& work) {
  if (!StartGathering(work)) return;
  SelectAlongAxis(work.call[0].tensor(), work.call).Gather(work, work.call.output());
}

void Index(Work& work) {
  if (!StartGathering(work)) return;
  Selection::ByList(work.call[0].tensor(), work.call[1]).Gather(work, work.call.output());
}

// (input, axis, index, a tensor or a number)
template <bool kAccumulates>
void Scatter(Work& work) {
  const Call& call = work.call;
  const Tensor& output = call.output();
  work.Copy(output, call[0].tensor());
  if (Numel(call[2].tensor()) == 0) return;
  const Selection selection = SelectAlongAxis(output, call);
  Tensor values;
  if (call[3].kind() == PTERUN_KIND_TENSOR) {
    values = AtLeastOneAxis(call[3].tensor());
    std::ranges::copy(selection.sizes(), values.sizes);
  } else {
    values = work.Temporary(output.dtype, {});
    CopyBatch batch(work.stream());
    if (work.is_planning()) return;
    batch.Fill(values, call[3].as_tensor());
    batch.Finish();
  }
  selection.Scatter(work, values, kAccumulates);
}

bool CanScatter(const Call& call) {
  return IsReal(call) && IsIndex(call[2]) &&
         SelectAlongAxis(call[0].tensor(), call).IsWorthScattering();
}

// (input, indices, values, accumulate). The values may have extra leading axes of size 1, and if
// there is only one, any dtype.
void Put(Work& work, const Tensor& target) {
  const Selection selection = Selection::ByList(target, work.call[1]);
  Tensor values = work.call[2].tensor();
  if (values.dtype != target.dtype && Numel(values) != 1) {
    Fail("cannot put ", DTypeName(values.dtype), " into ", DTypeName(target.dtype));
  }
  values = work.ReadStrided(values, target.dtype);
  Region trimmed(values);
  while (trimmed.sizes.size() > selection.sizes().size() && trimmed.sizes[0] == 1) {
    trimmed.Select(0, 0);
  }
  selection.Scatter(work, trimmed.In(values), work.call[3].boolean());
}

void IndexPutInPlace(Work& work) { Put(work, work.call[0].tensor()); }

void IndexPut(Work& work) {
  work.Copy(work.call.output(), work.call[0].tensor());
  Put(work, work.call.output());
}

bool CanPut(const Call& call) {
  return IsReal(call) && HasIndexList(call) &&
         Selection::ByList(call[0].tensor(), call[1]).IsWorthScattering();
}

constexpr Implementation kOperators[] = {
    Standard("aten::embedding.out", Embedding, HasIndex<1>),
    Standard("aten::gather.out", Gather, HasIndex<2>),
    Standard("aten::index.Tensor_out", Index, HasIndexList),
    Standard("aten::index_put.out", IndexPut, CanPut),
    Standard("aten::index_put_", IndexPutInPlace, CanPut),
    Standard("aten::index_select.out", IndexSelect, HasIndex<2>),
    Standard("aten::scatter.src_out", Scatter<false>, CanScatter),
    Standard("aten::scatter.value_out", Scatter<false>, CanScatter),
    Standard("aten::scatter_add.out", Scatter<true>, CanScatter),
};

}  // namespace

Family indexing_operators() { return kOperators; }

}  // namespace pterun::cuda
