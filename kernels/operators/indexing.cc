// Operators that pick elements by the contents of index tensors.

#include "kernels/core/operator.h"
#include "kernels/engines/mask.h"
#include "kernels/engines/selection.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// For the operators with one index tensor, which picks positions on `axis`.
void Take(Workspace& space, Selection& selection, const Tensor& index, int axis, bool is_scalar) {
  const DType dtype = selection.source().dtype;
  const Dims order = selection.ResultOrder();
  selection.Expect(index);
  int64_t* const offsets = space.Take<int64_t>(selection.offset_count());
  if (space.is_planning() && is_scalar) return space.call.SetOutput(dtype, {});
  if (space.is_planning()) return space.call.SetOutput(dtype, selection.sizes(), order);
  selection.ClearOffsets(offsets);
  selection.AddOffsets(index, axis);
  selection.Gather(DenseTensor(space.call.output().data, dtype, selection.sizes(), order));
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
  if (index.dtype == PTERUN_INT64 && index.rank > 0 && Numel(index) > 0 && IsDense(index)) {
    const Tensor result = space.Write(input.dtype, input.dtype, Sizes(index));
    if (!space.is_planning()) selection.GatherBy(result, index, axis);
    return;
  }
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
    ForEachIndex([&](const Argument& index, int) {
      if (!IsMask(index.tensor())) Expect(index.tensor());
    });
    if (largest_mask_ >= 0) ExpectMask();
    masks_set_width_ = largest_mask_ >= 0 && index_sizes[index_sizes.size() - 1] == 1;
  }

  // For one that has not read its masks: enough, whatever they hold.
  int64_t most_offsets() const {
    return CheckedProduct(Dims{offset_count(), masks_set_width_ ? largest_mask_ + 1 : 1});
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

// The only index, if it is a list of positions along one or two lines, as in padding a signal.
// Offsets would then cost more than they save.
const Tensor* ListAlongFewLines(const Tensor& source, const Argument& indices) {
  if (source.rank == 0 || indices.count() != size_t(source.rank)) return nullptr;
  for (int axis = 0; axis + 1 < source.rank; ++axis) {
    if (!indices[axis].is_none()) return nullptr;
  }
  const Tensor* const index = indices[source.rank - 1].optional_tensor();
  const int64_t lines = Product(Sizes(source).first(source.rank - 1));
  const bool is_list = index && index->dtype == PTERUN_INT64 && index->rank == 1;
  return is_list && (lines == 1 || lines == 2) ? index : nullptr;
}

void Index(Workspace& space) {
  const Call& call = space.call;
  const Tensor& source = call[0].tensor();
  AdvancedIndex selection(source, call[1]);
  if (const Tensor* const list = ListAlongFewLines(source, call[1])) {
    const Tensor result = space.Write(source.dtype, source.dtype, selection.sizes());
    if (space.is_planning()) return;
    return selection.GatherBy(result, Broadcast(*list, selection.sizes()), source.rank - 1);
  }
  int64_t* const offsets = space.Take<int64_t>(selection.offset_count());
  if (space.is_planning())
    return call.SetOutput(source.dtype, selection.sizes(), selection.ResultOrder());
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
    Declare<Embedding>("aten::embedding.out"),    Declare<Gather>("aten::gather.out"),
    Declare<Index>("aten::index.Tensor_out"),     Declare<IndexPut>("aten::index_put.out"),
    Declare<IndexPutInPlace>("aten::index_put_"), Declare<IndexSelect>("aten::index_select.out"),
};

}  // namespace

OperatorFamily indexing_operators() { return kOperators; }

}  // namespace pterun
