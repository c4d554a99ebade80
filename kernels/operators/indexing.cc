// Operators that pick elements by the contents of index tensors.
//
// Each turns its indices into one tensor of element offsets, checking every index on the way. One
// loop then moves the elements.

#include <cstring>

#include "kernels/core/convert.h"
#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"
#include "runtime/support/strided_loop.h"

namespace pterun {
namespace {

const Tensor& IndexTensor(const Argument& argument) {
  const Tensor& index = argument.tensor();
  if (index.dtype != PTERUN_INT64 && index.dtype != PTERUN_INT32) {
    Unsupported("an index of ", DTypeName(index.dtype));
  }
  return index;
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

  const Dims& sizes() const { return sizes_; }
  int64_t scratch_bytes() const { return CheckedProduct(index_sizes_) * sizeof(int64_t); }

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
    Pair(Broadcast(values, sizes_), false, [&](int64_t own, int64_t selected, int64_t count) {
      for (int64_t i = 0; i < count; ++i)
        Data<float>(source_)[selected + i] += Data<float>(values)[own + i];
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
    in_parallel ? loop.WalkInParallel(row) : loop.Walk(0, loop.count(), row);
  }

  const Tensor source_;
  const bool wraps_;  // Whether a negative index counts from the end.
  Dims sizes_;
  Dims strides_;
  Dims index_sizes_;
  int index_position_ = 0;
  int64_t* offsets_ = nullptr;
};

// Base of the operators with one index tensor.
class TakeAlongAxis {
 public:
  void Infer() const {
    call_.SetOutput(source_.dtype, is_scalar_ ? Dims() : selection_.sizes());
    call_.ReserveScratch(selection_.scratch_bytes());
  }

  void Run() {
    selection_.ClearOffsets(call_.scratch<int64_t>());
    selection_.AddOffsets(index_, axis_);
    selection_.Gather(DenseTensor(call_.output().data, source_.dtype, selection_.sizes()));
  }

 protected:
  TakeAlongAxis(Call call, int64_t axis, const Tensor& index)
      : call_(call),
        source_(AtLeastOneAxis(call[0].tensor())),
        axis_(WrapAxis(axis, source_.rank)),
        index_(index),
        selection_(source_, /*wraps=*/false) {}

  Call call_;
  const Tensor source_;
  const int axis_;
  const Tensor& index_;
  Selection selection_;
  bool is_scalar_ = false;
};

struct Embedding : TakeAlongAxis {
  explicit Embedding(Call call) : TakeAlongAxis(call, 0, IndexTensor(call[1])) {
    RequireRank(source_, 2, "the table");
    selection_.PlaceIndexAxes(Sizes(index_));
    selection_.Keep(1);
  }
};

struct IndexSelect : TakeAlongAxis {
  explicit IndexSelect(Call call) : TakeAlongAxis(call, call[1].integer(), IndexTensor(call[2])) {
    is_scalar_ = call[0].tensor().rank == 0;
    if (index_.rank > 1 || (is_scalar_ && Numel(index_) != 1)) {
      Fail("cannot select from shape ", Sizes(call[0].tensor()), " by shape ", Sizes(index_));
    }
    for (int axis = 0; axis < source_.rank; ++axis) {
      axis == axis_ ? selection_.PlaceIndexAxes(Dims{Numel(index_)}) : selection_.Keep(axis);
    }
  }
};

struct Gather : TakeAlongAxis {
  explicit Gather(Call call) : TakeAlongAxis(call, call[1].integer(), IndexTensor(call[2])) {
    is_scalar_ = index_.rank == 0;
    const Tensor index = AtLeastOneAxis(index_);
    RequireRank(index, source_.rank, "the index");
    for (int axis = 0; axis < source_.rank; ++axis) {
      if (axis != axis_ && index.sizes[axis] > source_.sizes[axis]) {
        Fail("an index of shape ", Sizes(index), " is too large on axis ", axis, " for shape ",
             Sizes(source_));
      }
    }
    Dims strides = Strides(source_);
    strides[axis_] = 0;
    selection_.PlaceIndexAxes(Sizes(index), strides);
  }
};

// tensor[indices], with None for an axis that is taken whole. The index axes go where the indices
// are if those are next to each other, and first if not.
class AdvancedIndex : public Selection {
 public:
  AdvancedIndex(const Tensor& source, const Argument& indices)
      : Selection(source, /*wraps=*/true), indices_(indices) {
    const int count = int(indices.count());
    if (indices.count() > size_t(source.rank))
      Fail(count, " indices are too many for shape ", Sizes(source));
    Dims axes, index_sizes;
    for (int axis = 0; axis < count; ++axis) {
      if (indices[axis].is_none()) continue;
      axes.push_back(axis);
      index_sizes = BroadcastShapes(index_sizes, Sizes(IndexTensor(indices[axis])));
    }
    const bool adjacent = !axes.empty() && axes[axes.size() - 1] - axes[0] == axes.size() - 1;
    if (!adjacent) PlaceIndexAxes(index_sizes);
    for (int axis = 0; axis < source.rank; ++axis) {
      if (adjacent && axis == axes[0]) PlaceIndexAxes(index_sizes);
      if (axis >= count || indices[axis].is_none()) Keep(axis);
    }
  }

  void FindOffsets(int64_t* scratch) {
    ClearOffsets(scratch);
    for (size_t axis = 0; axis < indices_.count(); ++axis) {
      if (!indices_[axis].is_none()) AddOffsets(indices_[axis].tensor(), int(axis));
    }
  }

 private:
  Argument indices_;
};

struct Index {
  Call call;
  AdvancedIndex selection{call[0].tensor(), call[1]};

  void Infer() const {
    call.SetOutput(call[0].tensor().dtype, selection.sizes());
    call.ReserveScratch(selection.scratch_bytes());
  }
  void Run() {
    selection.FindOffsets(call.scratch<int64_t>());
    selection.Gather(call.output());
  }
};

struct IndexPut {
  Call call;
  const Tensor& input = call[0].tensor();
  const Tensor& values = call[2].tensor();
  const bool accumulates = call[3].boolean();

  void Infer() const {
    if (values.dtype != input.dtype)
      Fail("cannot put ", DTypeName(values.dtype), " into ", DTypeName(input.dtype));
    if (accumulates) call[0].float32_tensor();
    call.SetOutput(input.dtype, Sizes(input));
    call.ReserveScratch(AdvancedIndex(input, call[1]).scratch_bytes());
  }

  void Run() const {
    AdvancedIndex selection(call.output(), call[1]);
    selection.FindOffsets(call.scratch<int64_t>());
    ConvertTensor(call.output(), input);
    // The values may have extra leading axes of size 1.
    const int extra = std::max(values.rank - selection.sizes().size(), 0);
    if (Product(Sizes(values).first(extra)) != 1)
      Fail("shape ", Sizes(values), " does not broadcast to ", selection.sizes());
    const Tensor trimmed = StridedTensor(values.data, values.dtype, Sizes(values).subspan(extra),
                                         Strides(values).subspan(extra));
    accumulates ? selection.ScatterAdd(trimmed) : selection.Scatter(trimmed);
  }
};

constexpr pterun_operator kOperators[] = {
    Declare<Embedding>("aten::embedding.out", 5),      Declare<Gather>("aten::gather.out", 4),
    Declare<Index>("aten::index.Tensor_out", 2),       Declare<IndexPut>("aten::index_put.out", 4),
    Declare<IndexSelect>("aten::index_select.out", 3),
};

}  // namespace

OperatorFamily indexing_operators() { return kOperators; }

}  // namespace pterun
