// Sums, products, variances, extremes and truth along axes.

#include "kernels/engines/reduction.h"

#include <functional>

#include "kernels/core/operator.h"
#include "kernels/engines/pivot.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// What elements of a working type accumulate in.
template <typename T>
using Wide = std::conditional_t<ComplexNumber<T>, Complex128, T>;

// Calls visit(T()) for the type that sums into this dtype take their elements in.
template <typename Visit>
void WithSumType(DType dtype, const Visit& visit) {
  if (IsComplex(dtype)) return WithComplexType(dtype, visit);
  if (IsFloating(dtype)) return visit(double());
  visit(int64_t());
}

// Four chains, since one would wait for each addition in turn.
template <typename Sum, typename Term>
Sum SumOf(int64_t count, const Term& term) {
  Sum parts[4] = {}, rest = {};
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    for (int lane = 0; lane < 4; ++lane) parts[lane] += term(i + lane);
  }
  for (; i < count; ++i) rest += term(i);
  return rest + ((parts[0] + parts[1]) + (parts[2] + parts[3]));
}

template <typename T>
struct SumFold {
  using Element = T;
  bool averages = false;
  Wide<T> sum = 0;

  void Add(const T* elements, int64_t count) {
    sum += SumOf<Wide<T>>(count, [&](int64_t i) { return Wide<T>(elements[i]); });
  }
  void Merge(const SumFold& later) { sum += later.sum; }
  T First(int64_t count) const {
    if constexpr (!std::integral<T>) {
      if (averages) return T(sum / double(count));
    }
    return T(sum);
  }
};

template <typename T>
struct ProductFold {
  using Element = T;
  Wide<T> product = 1;

  void Add(const T* elements, int64_t count) {
    for (int64_t i = 0; i < count; ++i) product *= Wide<T>(elements[i]);
  }
  void Merge(const ProductFold& later) { product *= later.product; }
  T First(int64_t) const { return T(product); }
};

// Whether any element is true, or whether all are.
template <bool kAll>
struct TruthFold {
  using Element = BoolByte;
  BoolByte has_exception = 0;

  void Add(const BoolByte* elements, int64_t count) {
    BoolByte seen = 0;
    for (int64_t i = 0; i < count; ++i) seen |= kAll ? elements[i] == 0 : elements[i];
    has_exception |= seen;
  }
  void Merge(const TruthFold& later) { has_exception |= later.has_exception; }
  BoolByte First(int64_t) const { return (has_exception != 0) != kAll; }
};

// Gives the variance and the mean. Deviations are taken from each run's own mean, so a large mean
// costs no precision.
template <typename T>
struct VarianceFold {
  using Element = T;
  double correction = 0;
  double seen = 0;
  Wide<T> pivot = 0;
  Wide<T> sum = 0;  // Of distances from the pivot.
  double squares = 0;

  void Add(const T* elements, int64_t count) {
    const Wide<T> from = Pivot(Wide<T>(elements[0]));
    const auto distance = [&](int64_t i) { return Wide<T>(elements[i]) - from; };
    const auto total = SumOf<Wide<T>>(count, distance);
    const Wide<T> mean = total / double(count);
    const auto square = [&](int64_t i) { return std::norm(distance(i) - mean); };
    Merge({0, double(count), from, total, SumOf<double>(count, square)});
  }
  void Merge(const VarianceFold& later) {
    if (seen == 0) pivot = later.pivot;
    const Wide<T> later_sum = later.sum + (later.pivot - pivot) * later.seen;
    if (seen > 0) {
      const double weight = seen * later.seen / (seen + later.seen);
      squares += std::norm(later_sum / later.seen - sum / seen) * weight;
    }
    seen += later.seen;
    sum += later_sum;
    squares += later.squares;
  }
  double First(int64_t) const {
    return seen == 0 ? NAN : squares / std::max(seen - correction, 0.0);
  }
  T Second(int64_t) const { return T(pivot + sum / seen); }
};

// The first NaN, or else the first element that no other beats; and its position.
template <typename T, typename Beats>
struct ExtremeFold {
  using Element = T;
  T best = 0;
  int64_t best_position = 0;
  int64_t seen = 0;

  void Offer(T x, int64_t position) {
    if (position == 0 || Beats()(x, best) || (x != x && best == best)) {
      best = x;
      best_position = position;
    }
  }
  void Add(const T* elements, int64_t count) {
    for (int64_t i = 0; i < count; ++i) Offer(elements[i], seen + i);
    seen += count;
  }
  void Merge(const ExtremeFold& later) {
    Offer(later.best, seen + later.best_position);
    seen += later.seen;
  }
  T First(int64_t) const { return best; }
  int64_t Second(int64_t) const { return best_position; }
};

constexpr uint32_t kAllAxes = ~0u;

// A list, one int, or none. No axes means all of them.
uint32_t NamedAxes(const Call& call) {
  const Dims axes = call[1].axes();
  return axes.empty() ? kAllAxes : AxisSet(axes, call[0].tensor().rank);
}

// The ways in which operators say what to reduce.
Reduction Whole(const Call& call) { return {call[0].tensor(), kAllAxes, false}; }
template <size_t kKeepAxes = 2>
Reduction Along(const Call& call) {
  return {call[0].tensor(), NamedAxes(call), call[kKeepAxes].boolean()};
}
// Here an empty list means no axes.
Reduction AlongExactly(const Call& call) {
  const Tensor& input = call[0].tensor();
  return {input, call[1].is_none() ? kAllAxes : AxisSet(call[1].axes(), input.rank),
          call[2].boolean()};
}

// A dtype argument is ignored, since the output has that dtype.
template <auto kReduction, auto kRun>
void Reduce(Workspace& space) {
  const Reduction reduction = kReduction(space.call);
  if (space.is_planning()) return space.call.SetOutput(reduction.OutputSizes());
  kRun(reduction, space.call.output());
}

void Any(const Reduction& reduction, const Tensor& output) {
  reduction.Run<TruthFold<false>>({&output});
}

void Sum(const Reduction& reduction, const Tensor& output) {
  if (output.dtype == PTERUN_BOOL) return Any(reduction, output);
  if (reduction.SumSideBySide(output, false)) return;
  WithSumType(output.dtype, [&]<typename T>(T) { reduction.Run<SumFold<T>>({&output}); });
}

void Mean(const Reduction& reduction, const Tensor& output) {
  if (IsComplex(output.dtype)) return reduction.Run({&output}, SumFold<Complex128>{true});
  if (!reduction.SumSideBySide(output, true)) reduction.Run({&output}, SumFold<double>{true});
}

void Multiply(const Reduction& reduction, const Tensor& output) {
  if (output.dtype == PTERUN_BOOL) return reduction.Run<TruthFold<true>>({&output});
  WithSumType(output.dtype, [&]<typename T>(T) { reduction.Run<ProductFold<T>>({&output}); });
}

// (input, axes, correction?, keep). `unbiased`, a bool, is a correction of 0 or 1.
template <bool kGivesMean>
void Variance(Workspace& space) {
  const Call& call = space.call;
  const Reduction reduction = Along<3>(call);
  const double correction = call[2].number_or(1);
  if (space.is_planning()) {
    call.SetOutput(reduction.OutputSizes());
    if (kGivesMean) call.SetOutput(reduction.OutputSizes(), {}, 1);
    return;
  }
  const Reduction::Outputs outputs{&call.output(), kGivesMean ? &call.output(1) : nullptr};
  if (IsComplex(call[0].tensor().dtype)) {
    return reduction.Run(outputs, VarianceFold<Complex128>{correction});
  }
  reduction.Run(outputs, VarianceFold<double>{correction});
}

enum Gives { kValues = 1, kPositions = 2, kBoth = 3 };

template <auto kReduction, typename Beats, Gives kGives>
void Extreme(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  const Reduction reduction = kReduction(call);
  if (space.is_planning()) {
    if (IsComplex(input.dtype)) Fail("is not defined for ", DTypeName(input.dtype));
    if (reduction.count() == 0) Fail("an empty axis of shape ", Sizes(input), " has no extreme");
    call.SetOutput(reduction.OutputSizes());
    if (kGives == kBoth) call.SetOutput(reduction.OutputSizes(), {}, 1);
    return;
  }
  const Tensor* values = kGives & kValues ? &call.output() : nullptr;
  const Tensor* positions = kGives & kPositions ? &call.output(kGives == kBoth) : nullptr;
  const Reduction::Outputs outputs{values, positions, /*is_ordered=*/positions != nullptr};
  if (IsFloating(input.dtype)) return reduction.Run<ExtremeFold<double, Beats>>(outputs);
  reduction.Run<ExtremeFold<int64_t, Beats>>(outputs);
}

template <auto kReduction, Gives kGives>
constexpr auto Max = Extreme<kReduction, std::greater<>, kGives>;
template <auto kReduction, Gives kGives>
constexpr auto Min = Extreme<kReduction, std::less<>, kGives>;

template <typename T>
void Accumulate(const Tensor& output, const Tensor& input, int axis) {
  constexpr int64_t kChunk = 256;
  if (Numel(output) == 0) return;
  const Converter load = FindConverter(kDTypeOf<T>, input.dtype);
  const Converter store = FindConverter(output.dtype, kDTypeOf<T>);
  const int64_t size = input.sizes[axis], from_step = input.strides[axis],
                to_step = output.strides[axis];
  const auto scan = [&](int64_t to, int64_t from) {
    T chunk[kChunk];
    Wide<T> sum = 0;
    for (int64_t done = 0; done < size; done += kChunk) {
      const int64_t count = std::min(kChunk, size - done);
      load(chunk, 1, ElementAt(input, from + done * from_step), from_step, count);
      for (int64_t i = 0; i < count; ++i) {
        sum += Wide<T>(chunk[i]);
        chunk[i] = T(sum);
      }
      store(ElementAt(output, to + done * to_step), to_step, chunk, 1, count);
    }
  };
  const Tensor to_starts = Narrow(output, axis, 0, 1), from_starts = Narrow(input, axis, 0, 1);
  const StridedLoop loop({&to_starts, &from_starts});
  const auto scan_all = [&](const StridedLoop::Offsets& at, int64_t length) {
    for (int64_t i = 0; i < length; ++i)
      scan(at[0] + i * loop.steps()[0], at[1] + i * loop.steps()[1]);
  };
  loop.WalkInParallel(scan_all, size);
}

void CumulativeSum(Workspace& space) {
  const Call& call = space.call;
  const Tensor input = AtLeastOneAxis(call[0].tensor());
  const int axis = WrapAxis(call[1].integer(), input.rank);
  if (space.is_planning()) return call.SetOutput(Sizes(call[0].tensor()));
  const Tensor output = AtLeastOneAxis(call.output());
  WithSumType(output.dtype, [&]<typename T>(T) { Accumulate<T>(output, input, axis); });
}

constexpr Definition kOperators[] = {
    Declare<Max<Along<>, kValues>>("aten::amax.out"),
    Declare<Min<Along<>, kValues>>("aten::amin.out"),
    Declare<Reduce<Whole, Any>>("aten::any.all_out"),
    Declare<Reduce<AlongExactly, Any>>("aten::any.dims_out"),
    Declare<Reduce<AlongExactly, Any>>("aten::any.out"),
    Declare<Max<Along<>, kPositions>>("aten::argmax.out"),
    Declare<Min<Along<>, kPositions>>("aten::argmin.out"),
    Declare<CumulativeSum>("aten::cumsum.out"),
    Declare<Max<Along<>, kBoth>>("aten::max.dim_max"),
    Declare<Max<Whole, kValues>>("aten::max.unary_out"),
    Declare<Reduce<Whole, Mean>>("aten::mean.dtype_out"),
    Declare<Reduce<Along<>, Mean>>("aten::mean.out"),
    Declare<Min<Along<>, kBoth>>("aten::min.dim_min"),
    Declare<Min<Whole, kValues>>("aten::min.unary_out"),
    Declare<Reduce<Along<>, Multiply>>("aten::prod.int_out"),
    Declare<Reduce<Whole, Multiply>>("aten::prod.out"),
    Declare<Reduce<Along<>, Sum>>("aten::sum.IntList_out"),
    Declare<Variance<false>>("aten::var.correction_out"),
    Declare<Variance<false>>("aten::var.out"),
    Declare<Variance<true>>("aten::var_mean.correction_out"),
};

}  // namespace

OperatorFamily reduction_operators() { return kOperators; }

}  // namespace pterun
