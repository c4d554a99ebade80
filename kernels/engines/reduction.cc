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

bool Reduction::SumSideBySide(const Tensor& output, bool averages) const {
  constexpr int64_t kWidth = 32;
  if (input_.dtype != PTERUN_FLOAT32 || output.dtype != PTERUN_FLOAT32) return false;
  const StridedLoop outer = OuterLoop(), inner = InnerLoop(false);
  if (outer.steps()[1] != 1 || outer.count() < kWidth / 2 || inner.count() == 0) return false;
  const int64_t step = inner.steps()[1];
  const auto sum = [&](const float* first, float* results, auto width) {
    double sums[kWidth] = {};
    inner.Walk(0, inner.count(), [&](const StridedLoop::Offsets& at, int64_t length) {
      const float* row = first + at[1];
      // Eight at a time in float32, in pairs. That loses little, and nothing if they are equal.
      for (; length >= 8; length -= 8, row += 8 * step) {
        for (int64_t i = 0; i < width; ++i) {
          const auto pair = [&](int k) { return row[k * step + i] + row[(k + 1) * step + i]; };
          sums[i] += (pair(0) + pair(2)) + (pair(4) + pair(6));
        }
      }
      for (; length > 0; --length, row += step) {
        for (int64_t i = 0; i < width; ++i) sums[i] += row[i];
      }
    });
    for (int64_t i = 0; i < width; ++i)
      results[i] = float(sums[i] / (averages ? inner.count() : 1));
  };
  const int64_t count = outer.count();
  ParallelRanges(CeilDiv(count, kWidth), kWidth * inner.count(), [&](int64_t begin, int64_t end) {
    outer.Walk(begin * kWidth, std::min(end * kWidth, count),
               [&](const StridedLoop::Offsets& at, int64_t length) {
                 for (int64_t i = 0; i < length; i += kWidth) {
                   const float* const first = Data<float>(input_) + at[1] + i;
                   float* const results = Data<float>(output) + at[0] + i;
                   length - i >= kWidth
                       ? sum(first, results, std::integral_constant<int64_t, kWidth>())
                       : sum(first, results, length - i);
                 }
               });
  });
  return true;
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
