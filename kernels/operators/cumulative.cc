// Running sums and products along an axis.

#include <cmath>
#include <functional>

#include "kernels/core/operator.h"
#include "runtime/support/parallel.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

template <typename T>
using Wide = std::conditional_t<ComplexNumber<T>, Complex128,
                                std::conditional_t<std::integral<T>, T, double>>;

// The tensors are [outer, size, inner]. Lines that lie side by side go together.
template <typename Step, typename T>
void Scan(T* to, const T* from, int64_t outer, int64_t size, int64_t inner) {
  constexpr int64_t kWidth = 64;
  const int64_t blocks = CeilDiv(inner, kWidth);
  ParallelRanges(outer * blocks, size * std::min(inner, kWidth), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task % blocks * kWidth, count = std::min(kWidth, inner - first);
      const int64_t corner = task / blocks * size * inner + first;
      const T* x = from + corner;
      T* __restrict y = to + corner;
      if (inner == 1) {
        Wide<T> so_far = y[0] = x[0];
        for (int64_t k = 1; k < size; ++k) y[k] = T(so_far = Step()(so_far, Wide<T>(x[k])));
        continue;
      }
      Wide<T> so_far[kWidth];
      for (int64_t i = 0; i < count; ++i) so_far[i] = y[i] = x[i];
      for (int64_t at = inner; at < size * inner; at += inner) {
        for (int64_t i = 0; i < count; ++i)
          y[at + i] = T(so_far[i] = Step()(so_far[i], Wide<T>(x[at + i])));
      }
    }
  });
}

struct LogOfSum {
  double operator()(double a, double b) const {
    if (a != a || b != b) return NAN;
    return a == b && std::isinf(a) ? a : std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
  }
  Complex128 operator()(Complex128 a, Complex128 b) const {
    if (a.real() < b.real()) std::swap(a, b);
    return a.real() == -INFINITY ? a : a + std::log(1.0 + std::exp(b - a));
  }
};

// (input, axis, ...). A dtype argument is ignored, since the output has that dtype.
template <typename Step>
void Accumulate(Workspace& space) {
  const Tensor& input = space.call[0].tensor();
  const int axis = WrapAxis(space.call[1].integer(), input.rank);
  const DType dtype = space.call.output().dtype;
  const DType working = dtype == PTERUN_BOOL ? PTERUN_INT64 : WorkingType(dtype);
  if (std::same_as<Step, LogOfSum> && working == PTERUN_INT64)
    Fail("is not defined for ", DTypeName(dtype));
  const Tensor from = AtLeastOneAxis(space.Read(input, working));
  const Tensor to = space.Write(dtype, working, Sizes(input));
  if (space.is_planning() || Numel(input) == 0) return;
  const auto scan = [&]<typename T>(T) {
    Scan<Step>(Data<T>(to), Data<T>(from), Product(Sizes(from).first(axis)), from.sizes[axis],
               Product(Sizes(from).subspan(axis + 1)));
  };
  if (IsComplex(working)) return WithComplexType(working, scan);
  if constexpr (std::same_as<Step, LogOfSum>) {
    WithFloatType(working, scan);
  } else {
    WithRealType(working, scan);
  }
}

constexpr Definition kOperators[] = {
    Declare<Accumulate<std::multiplies<>>>("aten::cumprod.out"),
    Declare<Accumulate<std::plus<>>>("aten::cumsum.out"),
    Declare<Accumulate<LogOfSum>>("aten::logcumsumexp.out"),
};

}  // namespace

OperatorFamily cumulative_operators() { return kOperators; }

}  // namespace pterun
