#include "kernels/engines/reduction.h"

namespace pterun {

Reduction::Reduction(const Tensor& input, uint32_t axes, bool keep_axes)
    : input_(input), kept_(input), reduced_(input), axes_(axes), keep_axes_(keep_axes) {
  for (int axis = 0; axis < input.rank; ++axis)
    (axes_ >> axis & 1 ? kept_ : reduced_).sizes[axis] = 1;
}

Dims Reduction::OutputSizes() const {
  Dims sizes;
  for (int axis = 0; axis < input_.rank; ++axis) {
    if (keep_axes_ || !(axes_ >> axis & 1)) sizes.push_back(kept_.sizes[axis]);
  }
  return sizes;
}

std::optional<LineLayout> Reduction::AsLines() const {
  const std::optional<LineLayout> layout = LineLayout::Of(input_, axes_);
  if (!layout || layout->length > INT32_MAX) return std::nullopt;
  if (layout->count() < kFewResults && layout->length >= kParts * kMinPart) return std::nullopt;
  int64_t previous = INT64_MAX;
  for (int axis = 0; axis < kept_.rank; ++axis) {
    if (kept_.sizes[axis] == 1) continue;
    if (kept_.strides[axis] > previous) return std::nullopt;
    previous = kept_.strides[axis];
  }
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
  const Tensor results = DenseTensor(nullptr, input_.dtype, Sizes(kept_));
  return {&results, &kept_};
}

StridedLoop Reduction::InnerLoop(bool is_ordered) const {
  const Tensor row_major = DenseTensor(nullptr, input_.dtype, Sizes(reduced_));
  return {is_ordered ? &row_major : &reduced_, &reduced_};
}

}  // namespace pterun
