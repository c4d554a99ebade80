// The loop under every reduction: any axes, any strides, any dtypes, on the pool.
#pragma once

#include "kernels/core/convert.h"
#include "runtime/support/strided_loop.h"

namespace pterun {

class Reduction {
 public:
  // No axes means all of them.
  Reduction(const Tensor& input, const Dims& axes, bool keep_axes);

  Dims OutputSizes() const;
  // How many elements go into each result.
  int64_t count() const { return Numel(reduced_); }

  // Gives each element of the dense, row-major output the value of one Fold, which has:
  //   Element, kElement    the type that it takes elements in, and that type's dtype
  //   kResult              the dtype that Result() returns
  //   Add(const Element*, int64_t count), called in row-major order if kIsOrdered
  //   Result(int64_t count)
  template <typename Fold>
  void Run(const Tensor& output) const {
    using Element = typename Fold::Element;
    constexpr int64_t kChunk = 256;
    const Converter load = FindConverter(Fold::kElement, input_.dtype);
    const Converter store = FindConverter(output.dtype, Fold::kResult);
    const int64_t input_size = ElementSize(input_.dtype), output_size = ElementSize(output.dtype);

    // The first operand of a walk sets its order.
    const Tensor results = DenseTensor(nullptr, output.dtype, Sizes(kept_));
    const Tensor row_major = DenseTensor(nullptr, input_.dtype, Sizes(reduced_));
    const StridedLoop outer({&results, &kept_});
    const StridedLoop inner({Fold::kIsOrdered ? &row_major : &reduced_, &reduced_});
    const int64_t step = inner.steps()[1];
    const bool is_direct = input_.dtype == Fold::kElement && step == 1;

    const auto reduce = [&](const std::byte* first, void* result) {
      Fold fold;
      inner.Walk(0, inner.count(), [&](const StridedLoop::Offsets& at, int64_t length) {
        const std::byte* from = first + at[1] * input_size;
        if (is_direct) return fold.Add(reinterpret_cast<const Element*>(from), length);
        Element chunk[kChunk];
        for (int64_t done = 0; done < length; done += kChunk) {
          const int64_t count = std::min(kChunk, length - done);
          load(chunk, 1, from + done * step * input_size, step, count);
          fold.Add(chunk, count);
        }
      });
      const auto value = fold.Result(inner.count());
      store(result, 1, &value, 1, 1);
    };
    const auto reduce_row = [&](const StridedLoop::Offsets& at, int64_t length) {
      for (int64_t i = 0; i < length; ++i) {
        reduce(Data<std::byte>(input_) + (at[1] + i * outer.steps()[1]) * input_size,
               Data<std::byte>(output) + (at[0] + i) * output_size);
      }
    };
    outer.WalkInParallel(reduce_row, inner.count());
  }

 private:
  Tensor input_;
  Tensor kept_;     // The input, with size 1 on the reduced axes.
  Tensor reduced_;  // The input, with size 1 on the others.
  uint32_t axes_ = 0;
  bool keep_axes_;
};

}  // namespace pterun
