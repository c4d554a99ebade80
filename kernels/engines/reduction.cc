#include "kernels/engines/reduction.h"

#include "kernels/core/shapes.h"

namespace pterun {

Reduction::Reduction(const Tensor& input, const Dims& axes, bool keep_axes)
    : input_(input), kept_(input), reduced_(input), keep_axes_(keep_axes) {
  for (const int64_t axis : axes.empty() ? Dims::Iota(input.rank) : axes) {
    const uint32_t bit = 1u << WrapAxis(axis, input.rank);
    if (axes_ & bit) Fail("axes ", axes, " name one axis twice");
    axes_ |= bit;
  }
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

}  // namespace pterun
