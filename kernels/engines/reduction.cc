#include "kernels/engines/reduction.h"

namespace pterun {
namespace {

// What float32 holds is copied so that it is lines, and anything else so that it is long rows,
// unless Run() would find long, dense runs in it.
Tensor ReadAsLines(Workspace& space, const Tensor& input, uint32_t axes) {
  constexpr int64_t kLongRun = 128, kLongRow = 32;
  if (Numel(input) == 0 || Numel(input) > Extent(input) || LineLayout::Of(input, axes)) {
    return input;
  }
  Dims order = MemoryOrder(input);
  const auto is_kept = [&](int64_t axis) { return !(axes >> axis & 1); };
  int64_t run = 1, reduced = 1;
  for (const int64_t axis : std::views::reverse(order)) {
    if (is_kept(axis)) continue;
    if (input.strides[axis] == run) run *= input.sizes[axis];
    reduced *= input.sizes[axis];
  }
  if (run >= kLongRun) return input;
  if (WorkingType(input.dtype) != PTERUN_FLOAT32) {
    if (run >= kLongRow || reduced < kLongRow) return input;
    Dims rows;
    for (const bool kept : {true, false}) {
      for (const int64_t axis : order) {
        if (is_kept(axis) == kept) rows.push_back(axis);
      }
    }
    return space.Read(input, input.dtype, rows);
  }
  // The reduced axes gather at the innermost of them.
  int64_t* end = order.end();
  while (end != order.begin() && (is_kept(end[-1]) || input.sizes[end[-1]] == 1)) --end;
  for (int64_t* at = end; at != order.begin(); --at) {
    if (!is_kept(at[-1])) std::rotate(at - 1, at, end--);
  }
  return space.Read(input, PTERUN_FLOAT32, order);
}

}  // namespace

Reduction::Reduction(Workspace& space, uint32_t axes, bool keep_axes)
    : input_(ReadAsLines(space, space.call[0].tensor(), axes)),
      kept_(input_),
      reduced_(input_),
      axes_(axes),
      keep_axes_(keep_axes) {
  for (int axis = 0; axis < input_.rank; ++axis) {
    (axes_ >> axis & 1 ? kept_ : reduced_).sizes[axis] = 1;
  }
}

void Reduction::SetOutput(const Call& call, size_t output) const {
  const uint32_t dropped = keep_axes_ ? 0 : axes_;
  Dims sizes, order;
  for (int axis = 0; axis < input_.rank; ++axis) {
    if (!(dropped >> axis & 1)) sizes.push_back(kept_.sizes[axis]);
  }
  for (const int64_t axis : MemoryOrder(kept_)) {
    if (!(dropped >> axis & 1)) order.push_back(axis - std::popcount(dropped & ((1u << axis) - 1)));
  }
  call.SetOutput(sizes, order, output);
}

std::optional<LineLayout> Reduction::AsLines() const {
  const std::optional<LineLayout> layout = LineLayout::Of(input_, axes_);
  if (!layout || layout->length > INT32_MAX) return std::nullopt;
  if (layout->count() < kFewResults && layout->length >= kParts * kMinPart) return std::nullopt;
  return layout;
}

Reduction::Store::Store(const Tensor* output, DType from) {
  if (!output) return;
  convert_ = FindConverter(output->dtype, from);
  data_ = Data<std::byte>(*output);
  size_ = ElementSize(output->dtype);
}

// The first operand of a walk sets its order.
StridedLoop Reduction::OuterLoop() const {
  const Tensor results = DenseTensor(nullptr, input_.dtype, Sizes(kept_), MemoryOrder(kept_));
  return {&results, &kept_};
}

StridedLoop Reduction::InnerLoop(bool is_ordered) const {
  const Tensor row_major = DenseTensor(nullptr, input_.dtype, Sizes(reduced_));
  return {is_ordered ? &row_major : &reduced_, &reduced_};
}

}  // namespace pterun
