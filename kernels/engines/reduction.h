// The loop under every reduction: any axes, any strides, any dtypes, on the pool.
#pragma once

#include <bit>

#include "kernels/core/workspace.h"
#include "kernels/engines/lines.h"
#include "runtime/support/strided_loop.h"

namespace pterun {

class Reduction {
 public:
  // Of the call's first input. Bit i of `axes` is set if axis i is reduced.
  Reduction(Workspace& space, uint32_t axes, bool keep_axes);

  // The axes that remain lie in the order that they have in the input.
  void SetOutput(const Call& call, size_t output = 0) const;
  // How many elements go into each result.
  int64_t count() const { return Numel(reduced_); }

  // Where a fold's results go: outputs that SetOutput() described. Either may be null.
  struct Outputs {
    const Tensor* first;
    const Tensor* second = nullptr;
    // Whether a fold must get its elements in row-major order, and not in memory order.
    bool is_ordered = false;
  };

  // Computes each result with a copy of `empty`, which has:
  //   Element                             the working type that it takes elements in
  //   Add(const Element*, int64_t count)  for a count of at least 1
  //   Merge(const Fold& later)            for two that have both had elements
  //   First(int64_t count)                in any working type; Second() likewise, if it has two
  template <typename Fold>
  void Run(const Outputs& outputs, const Fold& empty = {}) const {
    using Element = typename Fold::Element;
    constexpr int64_t kChunk = 512;
    const Converter load = FindConverter(kDTypeOf<Element>, input_.dtype);
    const int64_t input_size = ElementSize(input_.dtype);
    const Store first(outputs.first, kDTypeOf<decltype(empty.First(0))>);
    Store second;
    if constexpr (requires { empty.Second(0); })
      second = Store(outputs.second, kDTypeOf<decltype(empty.Second(0))>);

    const StridedLoop outer = OuterLoop(), inner = InnerLoop(outputs.is_ordered);
    const int64_t step = inner.steps()[1], count = inner.count();
    const bool is_direct = input_.dtype == kDTypeOf<Element> && step == 1;

    const auto fold_range = [&](int64_t start, int64_t begin, int64_t end) {
      Fold fold = empty;
      inner.Walk(begin, end, [&](const StridedLoop::Offsets& at, int64_t length) {
        const std::byte* from = Data<std::byte>(input_) + (start + at[1]) * input_size;
        if (is_direct) return fold.Add(reinterpret_cast<const Element*>(from), length);
        Element chunk[kChunk];
        for (int64_t done = 0; done < length; done += kChunk) {
          const int64_t taken = std::min(kChunk, length - done);
          load(chunk, 1, from + done * step * input_size, step, taken);
          fold.Add(chunk, taken);
        }
      });
      return fold;
    };
    const auto fold_in_parts = [&](int64_t start) {
      Fold parts[kParts];
      ParallelFor(kParts, [&](int64_t i) {
        parts[i] = fold_range(start, count * i / kParts, count * (i + 1) / kParts);
      });
      for (int64_t i = 1; i < kParts; ++i) parts[0].Merge(parts[i]);
      return parts[0];
    };
    const bool in_parts = outer.count() < kFewResults && count >= kParts * kMinPart;
    const auto reduce_row = [&](const StridedLoop::Offsets& at, int64_t length) {
      for (int64_t i = 0; i < length; ++i) {
        const int64_t start = at[1] + i * outer.steps()[1];
        const Fold fold = in_parts ? fold_in_parts(start) : fold_range(start, 0, count);
        first(at[0] + i, fold.First(count));
        if constexpr (requires { fold.Second(0); }) second(at[0] + i, fold.Second(count));
      }
    };
    outer.WalkInParallel(reduce_row, in_parts ? 1 : count);
  }

  // If the input is lines that the vector kernels take. Not for a few long ones, which
  // Run() shares out better.
  std::optional<LineLayout> AsLines() const;
  bool has_one_axis() const { return std::has_single_bit(axes_); }
  const Tensor& input() const { return input_; }

 private:
  // A few long reductions are each cut into parts for the pool. The cuts depend on the shape alone,
  // so the thread count changes no bit.
  static constexpr int64_t kFewResults = 4, kParts = 16, kMinPart = 4096;

  class Store {
   public:
    Store() = default;
    Store(const Tensor* output, DType from);

    template <typename T>
    void operator()(int64_t position, T value) const {
      if (convert_) convert_(data_ + position * size_, 1, &value, 1, 1);
    }

   private:
    Converter convert_ = nullptr;
    std::byte* data_ = nullptr;
    int64_t size_ = 0;
  };

  // Over (result, input), and over (order, input).
  StridedLoop OuterLoop() const;
  StridedLoop InnerLoop(bool is_ordered) const;

  Tensor input_;
  Tensor kept_;     // The input, with size 1 on the reduced axes.
  Tensor reduced_;  // The input, with size 1 on the others.
  uint32_t axes_;
  bool keep_axes_;
};

}  // namespace pterun
