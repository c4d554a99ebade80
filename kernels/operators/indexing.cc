// Operators that pick elements by the contents of index tensors.
//
// Each turns its indices into one tensor of element offsets, checking every index on the way. One
// loop then moves the elements.

#include <cstring>
#include <functional>

#include "kernels/core/convert.h"
#include "kernels/core/operator.h"
#include "kernels/engines/mask.h"
#include "runtime/support/strided_loop.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

const Tensor& IndexTensor(const Argument& argument) {
  const Tensor& index = argument.tensor();
  if (index.dtype != PTERUN_INT64 && index.dtype != PTERUN_INT32 && Numel(index) > 0) {
    Fail("an index is ", DTypeName(index.dtype), ", but must be int64 or int32");
  }
  return index;
}

// Adds `count` dense elements to as many others.
using Adder = void (*)(void* to, const void* from, int64_t count);

template <typename T, typename Sum = T>
void Add(void* to, const void* from, int64_t count) {
  T* sums = static_cast<T*>(to);
  for (int64_t i = 0; i < count; ++i)
    sums[i] = T(Sum(Sum(sums[i]) + Sum(static_cast<const T*>(from)[i])));
}

Adder FindAdder(DType dtype) {
  switch (dtype) {
    case PTERUN_BOOL: return Add<BoolByte, bool>;
    case PTERUN_UINT8:
    case PTERUN_INT8: return Add<uint8_t>;
    case PTERUN_UINT16:
    case PTERUN_INT16: return Add<uint16_t>;
    case PTERUN_INT32: return Add<int32_t>;
    case PTERUN_INT64: return Add<int64_t>;
    case PTERUN_FLOAT16: return Add<_Float16, float>;
    case PTERUN_BFLOAT16: return Add<__bf16, float>;
    case PTERUN_FLOAT32: return Add<float>;
    case PTERUN_FLOAT64: return Add<double>;
    case PTERUN_COMPLEX64: return Add<Complex64>;
    case PTERUN_COMPLEX128: return Add<Complex128>;
    default: Unsupported(DTypeName(dtype));
  }
}

// A selection from `source`. The result has the index axes, of shape `index_sizes`, from axis
// `index_position` on. Element i of it lies at offsets[i] plus i's distance along `strides`.
class Selection {
 public:
  Selection(const Tensor& source, bool wraps) : source_(source), wraps_(wraps) {}

  // Adds an axis of the source that is taken whole.
  void Keep(int axis) {
    sizes_.push_back(source_.sizes[axis]);
    strides_.push_back(source_.strides[axis]);
  }

  // Adds the index axes. `strides` is for an index that also walks along the source, as gather's
  // does.
  void PlaceIndexAxes(DimSpan sizes, DimSpan strides = {}) {
    index_position_ = sizes_.size();
    index_sizes_ = sizes;
    for (size_t i = 0; i < sizes.size(); ++i) {
      sizes_.push_back(sizes[i]);
      strides_.push_back(strides.empty() ? 0 : strides[i]);
    }
  }

  // Makes it the selection of gather and scatter: the index's own position, but for one axis.
  void PlaceAlongAxis(const Tensor& index, int axis) {
    if (Numel(index) == 0) return PlaceIndexAxes(Sizes(index));
    RequireRank(index, source_.rank, "the index");
    for (int other = 0; other < source_.rank; ++other) {
      if (other != axis && index.sizes[other] > source_.sizes[other]) {
        Fail("an index of shape ", Sizes(index), " is too large on axis ", other, " for shape ",
             Sizes(source_));
      }
    }
    Dims strides = Strides(source_);
    strides[axis] = 0;
    PlaceIndexAxes(Sizes(index), strides);
  }

  const Tensor& source() const { return source_; }
  const Dims& sizes() const { return sizes_; }
  int64_t offset_count() const { return CheckedProduct(index_sizes_); }

  void ClearOffsets(int64_t* scratch) {
    offsets_ = scratch;
    std::fill_n(offsets_, Product(index_sizes_), 0);
  }

  // `index` picks positions on `axis` of the source.
  void AddOffsets(const Tensor& index, int axis) const {
    const Tensor offsets = DenseTensor(offsets_, PTERUN_INT64, index_sizes_);
    const Tensor broadcast = Broadcast(index, index_sizes_);
    const int64_t size = source_.sizes[axis];
    const StridedLoop loop({&offsets, &broadcast});
    loop.Walk(0, loop.count(), [&](const StridedLoop::Offsets& at, int64_t length) {
      for (int64_t i = 0; i < length; ++i) {
        const int64_t element = at[1] + i * loop.steps()[1];
        const int64_t position = index.dtype == PTERUN_INT64 ? Data<int64_t>(index)[element]
                                                             : Data<int32_t>(index)[element];
        if (position >= size || position < (wraps_ ? -size : 0)) {
          Fail("index ", position, " is out of range for axis ", axis, " of shape ",
               Sizes(source_));
        }
        offsets_[at[0] + i] += (position < 0 ? position + size : position) * source_.strides[axis];
      }
    });
  }

  // The mask covers the axes of the source from `axis` on, and lists `count` positions on them.
  // Those broadcast along the last index axis.
  void AddMaskOffsets(const Tensor& mask, int axis, int64_t count) const {
    const int64_t total = Product(index_sizes_), width = index_sizes_[index_sizes_.size() - 1];
    if (total == 0) return;
    const int64_t step = count == 1 ? 1 : width;
    int64_t found = 0;
    ForEachTrue(mask, Strides(source_).subspan(axis, mask.rank), count, [&](int64_t offset) {
      for (int64_t i = found++; i < total; i += step) offsets_[i] += offset;
    });
  }

  // Copies the selected elements to `result`.
  void Gather(const Tensor& result) const {
    const int64_t size = ElementSize(source_.dtype);
    Pair(result, true, [&](int64_t own, int64_t selected, int64_t count) {
      std::memcpy(Data<std::byte>(result) + own * size, Data<std::byte>(source_) + selected * size,
                  count * size);
    });
  }

  // Copies `values` to the selected elements. On one thread, so that the last duplicate wins.
  void Scatter(const Tensor& values) const {
    const int64_t size = ElementSize(source_.dtype);
    Pair(Broadcast(values, sizes_), false, [&](int64_t own, int64_t selected, int64_t count) {
      std::memmove(Data<std::byte>(source_) + selected * size, Data<std::byte>(values) + own * size,
                   count * size);
    });
  }

  void ScatterAdd(const Tensor& values) const {
    const int64_t size = ElementSize(source_.dtype);
    const Adder add = FindAdder(source_.dtype);
    Pair(Broadcast(values, sizes_), false, [&](int64_t own, int64_t selected, int64_t count) {
      add(Data<std::byte>(source_) + selected * size, Data<std::byte>(values) + own * size, count);
    });
  }

 private:
  // Calls move(offset in `other`, offset in the source, count) for runs that are dense in both.
  template <typename Move>
  void Pair(const Tensor& other, bool in_parallel, const Move& move) const {
    Dims offset_strides = Dims::Filled(sizes_.size(), 0);
    std::ranges::copy(DenseStrides(index_sizes_), offset_strides.begin() + index_position_);
    const Tensor row_major = DenseTensor(nullptr, other.dtype, sizes_);
    const Tensor walk = StridedTensor(nullptr, source_.dtype, sizes_, strides_);
    const Tensor offsets = StridedTensor(nullptr, PTERUN_INT64, sizes_, offset_strides);
    const StridedLoop loop({&row_major, &other, &walk, &offsets});
    const StridedLoop::Offsets& step = loop.steps();
    const auto row = [&](const StridedLoop::Offsets& at, int64_t length) {
      if (step[1] == 1 && step[2] == 1 && step[3] == 0)
        return move(at[1], at[2] + offsets_[at[3]], length);
      for (int64_t i = 0; i < length; ++i) {
        move(at[1] + i * step[1], at[2] + i * step[2] + offsets_[at[3] + i * step[3]], 1);
      }
    };
    if (in_parallel) return loop.WalkInParallel(row);
    loop.Walk(0, loop.count(), row);
  }

  const Tensor source_;
  const bool wraps_;  // Whether a negative index counts from the end.
  Dims sizes_;
  Dims strides_;
  Dims index_sizes_;
  int index_position_ = 0;
  int64_t* offsets_ = nullptr;
};

// For the operators with one index tensor, which picks positions on `axis`.
void Take(Workspace& space, Selection& selection, const Tensor& index, int axis, bool is_scalar) {
  const DType dtype = selection.source().dtype;
  int64_t* const offsets = space.Take<int64_t>(selection.offset_count());
  if (space.is_planning())
    return space.call.SetOutput(dtype, is_scalar ? Dims() : selection.sizes());
  selection.ClearOffsets(offsets);
  selection.AddOffsets(index, axis);
  selection.Gather(DenseTensor(space.call.output().data, dtype, selection.sizes()));
}

void Embedding(Workspace& space) {
  const Tensor &table = space.call[0].tensor(), &index = IndexTensor(space.call[1]);
  RequireRank(table, 2, "the table");
  Selection selection(table, /*wraps=*/false);
  selection.PlaceIndexAxes(Sizes(index));
  selection.Keep(1);
  Take(space, selection, index, 0, /*is_scalar=*/false);
}

void IndexSelect(Workspace& space) {
  const Tensor &input = space.call[0].tensor(), &index = IndexTensor(space.call[2]);
  const int axis = WrapAxis(space.call[1].integer(), input.rank);
  if (index.rank > 1 || (input.rank == 0 && Numel(index) != 1)) {
    Fail("cannot select from shape ", Sizes(input), " by shape ", Sizes(index));
  }
  Selection selection(AtLeastOneAxis(input), /*wraps=*/false);
  for (int before = 0; before < axis; ++before) selection.Keep(before);
  selection.PlaceIndexAxes(Dims{Numel(index)});
  for (int after = axis + 1; after < input.rank; ++after) selection.Keep(after);
  Take(space, selection, index, axis, /*is_scalar=*/input.rank == 0);
}

void Gather(Workspace& space) {
  const Tensor &input = space.call[0].tensor(), &index = IndexTensor(space.call[2]);
  const int axis = WrapAxis(space.call[1].integer(), input.rank);
  Selection selection(AtLeastOneAxis(input), /*wraps=*/false);
  selection.PlaceAlongAxis(AtLeastOneAxis(index), axis);
  Take(space, selection, index, axis, /*is_scalar=*/index.rank == 0);
}

// Room for one element of any dtype.
struct OneElement {
  // The only element of `value`, as a tensor with no axes.
  Tensor Convert(const Tensor& value, DType dtype) {
    FindConverter(dtype, value.dtype)(bytes, 1, value.data, 1, 1);
    return DenseTensor(bytes, dtype, {});
  }

  alignas(Complex128) std::byte bytes[sizeof(Complex128)];
};

// The part of a tensor that the index covers, or a number.
Tensor ScatteredValues(const Argument& given, const Tensor& index, DType dtype,
                       OneElement& number) {
  if (given.kind() != PTERUN_KIND_TENSOR) return number.Convert(given.as_tensor(), dtype);
  const Tensor values = AtLeastOneAxis(given.tensor());
  if (values.dtype != dtype)
    Fail("cannot put ", DTypeName(values.dtype), " into ", DTypeName(dtype));
  if (!std::ranges::equal(Sizes(index), Sizes(values), std::less_equal<>())) {
    Fail("an index of shape ", Sizes(index), " does not fit a source of shape ", Sizes(values));
  }
  return StridedTensor(values.data, values.dtype, Sizes(index), Strides(values));
}

// (input, axis, index, a tensor or a number)
template <bool kAccumulates>
void Scatter(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  const int axis = WrapAxis(call[1].integer(), input.rank);
  const Tensor index = AtLeastOneAxis(IndexTensor(call[2]));
  OneElement number{};
  std::optional<Tensor> values;
  if (Numel(index) > 0) values = ScatteredValues(call[3], index, input.dtype, number);
  if (space.is_planning()) call.SetOutput(input.dtype, Sizes(input), MemoryOrder(input));
  Selection selection(AtLeastOneAxis(call.output()), /*wraps=*/false);
  selection.PlaceAlongAxis(index, axis);
  int64_t* const offsets = space.Take<int64_t>(selection.offset_count());
  if (space.is_planning()) return;

  ConvertTensor(call.output(), input);
  if (!values) return;
  selection.ClearOffsets(offsets);
  selection.AddOffsets(index, axis);
  if (kAccumulates) return selection.ScatterAdd(*values);
  selection.Scatter(*values);
}

bool IsMask(const Tensor& index) {
  return index.dtype == PTERUN_BOOL || index.dtype == PTERUN_UINT8;
}

// tensor[indices], with None for an axis that is taken whole. A mask covers as many axes as it has,
// and stands for the list of its true positions. The index axes go where the indices are if those
// are next to each other, and first if not.
class AdvancedIndex : public Selection {
 public:
  // Without `reads_masks`, each mask is taken to list one position, which broadcasts with anything.
  AdvancedIndex(const Tensor& source, const Argument& indices, bool reads_masks = true)
      : Selection(source, /*wraps=*/true), indices_(indices) {
    Dims axes, index_sizes;
    ForEachIndex([&](const Argument& argument, int axis) {
      const Tensor& index = argument.tensor();
      if (!IsMask(index)) {
        axes.push_back(axis);
        index_sizes = BroadcastShapes(index_sizes, Sizes(IndexTensor(argument)));
        return;
      }
      RequireShape(index, Sizes(source).subspan(axis, index.rank), "a mask");
      for (int i = 0; i < index.rank; ++i) axes.push_back(axis + i);
      counts_[axis] = reads_masks ? CountTrue(index) : 1;
      index_sizes = BroadcastShapes(index_sizes, Dims{counts_[axis]});
      largest_mask_ = std::max(largest_mask_, Numel(index));
    });
    const bool adjacent = !axes.empty() && axes[axes.size() - 1] - axes[0] == axes.size() - 1;
    if (!adjacent) PlaceIndexAxes(index_sizes);
    for (int axis = 0; axis < source.rank; ++axis) {
      if (adjacent && axis == axes[0]) PlaceIndexAxes(index_sizes);
      if (std::ranges::count(axes, axis) == 0) Keep(axis);
    }
    masks_set_width_ = largest_mask_ >= 0 && index_sizes[index_sizes.size() - 1] == 1;
  }

  // For one that has not read its masks: enough, whatever they hold.
  int64_t most_offsets() const {
    return CheckedProduct(Dims{offset_count(), masks_set_width_ ? largest_mask_ : 1});
  }

  void FindOffsets(int64_t* scratch) {
    ClearOffsets(scratch);
    ForEachIndex([&](const Argument& argument, int axis) {
      const Tensor& index = argument.tensor();
      if (IsMask(index)) return AddMaskOffsets(index, axis, counts_[axis]);
      AddOffsets(index, axis);
    });
  }

 private:
  // Calls visit(index, the first axis that it covers) for those that are not None.
  template <typename Visit>
  void ForEachIndex(const Visit& visit) const {
    int axis = 0;
    for (size_t i = 0; i < indices_.count(); ++i) {
      const Tensor* index = indices_[i].optional_tensor();
      const int covered = index && IsMask(*index) ? index->rank : 1;
      if (covered == 0) Fail("a mask must have at least one axis");
      if (axis + covered > source().rank)
        Fail(indices_.count(), " indices are too many for shape ", Sizes(source()));
      if (index) visit(indices_[i], axis);
      axis += covered;
    }
  }

  Argument indices_;
  int64_t counts_[PTERUN_MAX_RANK] = {};  // Of each mask's true elements, by its first axis.
  int64_t largest_mask_ = -1;
  bool masks_set_width_;
};

void Index(Workspace& space) {
  const Call& call = space.call;
  AdvancedIndex selection(call[0].tensor(), call[1]);
  int64_t* const offsets = space.Take<int64_t>(selection.offset_count());
  if (space.is_planning()) return call.SetOutput(call[0].tensor().dtype, selection.sizes());
  // The caller's other threads could have changed a mask since the planning.
  RequireShape(call.output(), selection.sizes(), "the output");
  selection.FindOffsets(offsets);
  selection.Gather(call.output());
}

// The values may have extra leading axes of size 1.
Tensor PutValues(const Tensor& values, DType dtype, const Dims& sizes, OneElement& number) {
  if (Numel(values) == 1) return number.Convert(values, dtype);
  if (values.dtype != dtype)
    Fail("cannot put ", DTypeName(values.dtype), " into ", DTypeName(dtype));
  Region trimmed(values);
  while (trimmed.sizes.size() > sizes.size() && trimmed.sizes[0] == 1) trimmed.Select(0, 0);
  return Broadcast(trimmed.In(values), sizes);
}

// Everything is checked before the first write, so a call that fails changes nothing.
void Put(Workspace& space, const Tensor& target) {
  const Call& call = space.call;
  const Tensor& values = call[2].tensor();
  const bool accumulates = call[3].boolean();
  // The masks cannot be read while planning, so that takes room for whatever they hold.
  AdvancedIndex selection(target, call[1], /*reads_masks=*/!space.is_planning());
  int64_t* const offsets = space.Take<int64_t>(space.is_planning() ? selection.most_offsets()
                                                                   : selection.offset_count());
  if (space.is_planning()) return;
  OneElement number{};
  const Tensor source = PutValues(values, target.dtype, selection.sizes(), number);
  CheckedProduct(selection.sizes());
  selection.FindOffsets(offsets);
  if (accumulates) return selection.ScatterAdd(source);
  selection.Scatter(source);
}

void IndexPutInPlace(Workspace& space) { Put(space, space.call[0].tensor()); }

void IndexPut(Workspace& space) {
  const Tensor& input = space.call[0].tensor();
  const Tensor output = space.Write(input.dtype, input.dtype, Sizes(input));
  if (!space.is_planning()) ConvertTensor(output, input);
  Put(space, output);
}

constexpr Definition kOperators[] = {
    Declare<Embedding>("aten::embedding.out"),
    Declare<Gather>("aten::gather.out"),
    Declare<Index>("aten::index.Tensor_out"),
    Declare<IndexPut>("aten::index_put.out"),
    Declare<IndexPutInPlace>("aten::index_put_"),
    Declare<IndexSelect>("aten::index_select.out"),
    Declare<Scatter<false>>("aten::scatter.src_out"),
    Declare<Scatter<false>>("aten::scatter.value_out"),
    Declare<Scatter<true>>("aten::scatter_add.out"),
};

}  // namespace

OperatorFamily indexing_operators() { return kOperators; }

}  // namespace pterun
