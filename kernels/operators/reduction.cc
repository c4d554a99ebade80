// Sums, extremes and truth along axes.

#include "kernels/engines/reduction.h"

#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"

namespace pterun {
namespace {

template <typename T>
struct Fold {
  using Element = T;
  static constexpr DType kElement = std::same_as<T, double>    ? PTERUN_FLOAT64
                                    : std::same_as<T, int64_t> ? PTERUN_INT64
                                                               : PTERUN_BOOL;
  static constexpr DType kResult = kElement;
  static constexpr bool kIsOrdered = false;
};

template <typename T>
struct SumFold : Fold<T> {
  T sum = 0;

  // Four chains, since one would wait for each addition in turn.
  void Add(const T* elements, int64_t count) {
    T parts[4] = {};
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
      for (int lane = 0; lane < 4; ++lane) parts[lane] += elements[i + lane];
    }
    for (; i < count; ++i) sum += elements[i];
    sum += (parts[0] + parts[1]) + (parts[2] + parts[3]);
  }
  T Result(int64_t) const { return sum; }
};

struct MeanFold : SumFold<double> {
  double Result(int64_t count) const { return sum / double(count); }
};

struct AnyFold : Fold<BoolByte> {
  BoolByte bits = 0;

  void Add(const BoolByte* elements, int64_t count) {
    BoolByte seen = 0;
    for (int64_t i = 0; i < count; ++i) seen |= elements[i];
    bits |= seen;
  }
  BoolByte Result(int64_t) const { return bits; }
};

// The first NaN, or else the first element that no other beats.
template <typename T, typename Beats>
struct ExtremeFold : Fold<T> {
  T best = 0;
  int64_t best_position = 0;
  int64_t position = 0;

  void Add(const T* elements, int64_t count) {
    for (int64_t i = 0; i < count; ++i, ++position) {
      const T x = elements[i];
      if (position == 0 || Beats()(x, best) || (x != x && best == best))
        best = x, best_position = position;
    }
  }
  T Result(int64_t) const { return best; }
};

template <typename T, typename Beats>
struct PositionFold : ExtremeFold<T, Beats> {
  static constexpr DType kResult = PTERUN_INT64;
  static constexpr bool kIsOrdered = true;

  int64_t Result(int64_t) const { return this->best_position; }
};

// Arguments: the tensor, its axes as a list, one int or none, and whether to keep them.
struct Reduce {
  Call call;
  const Tensor& input = call[0].tensor();
  const Reduction reduction{
      input, call[1].kind() == PTERUN_KIND_INT ? Dims{call[1].integer()} : call[1].dims(),
      call[2].boolean()};

  void Infer() const { call.SetOutput(reduction.OutputSizes()); }
};

struct Sum : Reduce {
  void Run() const {
    const Tensor& output = call.output();
    if (output.dtype == PTERUN_BOOL) return reduction.Run<AnyFold>(output);
    IsFloating(output.dtype) ? reduction.Run<SumFold<double>>(output)
                             : reduction.Run<SumFold<int64_t>>(output);
  }
};

struct Mean : Reduce {
  void Run() const { reduction.Run<MeanFold>(call.output()); }
};

struct Any : Reduce {
  void Run() const { reduction.Run<AnyFold>(call.output()); }
};

template <template <typename, typename> typename Find, typename Beats>
struct Extreme : Reduce {
  void Infer() const {
    if (reduction.count() == 0) Fail("an empty axis of shape ", Sizes(input), " has no extreme");
    Reduce::Infer();
  }
  void Run() const {
    IsFloating(input.dtype) ? reduction.Run<Find<double, Beats>>(call.output())
                            : reduction.Run<Find<int64_t, Beats>>(call.output());
  }
};

struct CumulativeSum {
  Call call;
  const Tensor input = AtLeastOneAxis(call[0].tensor());
  const int axis = WrapAxis(call[1].integer(), input.rank);

  void Infer() const { call.SetOutput(Sizes(call[0].tensor())); }
  void Run() const {
    IsFloating(call.output().dtype) ? Accumulate<double>() : Accumulate<int64_t>();
  }

  template <typename T>
  void Accumulate() const {
    constexpr int64_t kChunk = 256;
    const Tensor output = AtLeastOneAxis(call.output());
    if (Numel(output) == 0) return;
    const Converter load = FindConverter(Fold<T>::kElement, input.dtype);
    const Converter store = FindConverter(output.dtype, Fold<T>::kElement);
    const int64_t size = input.sizes[axis], from_step = input.strides[axis],
                  to_step = output.strides[axis];
    const auto scan = [&](int64_t to, int64_t from) {
      T chunk[kChunk], sum = 0;
      for (int64_t done = 0; done < size; done += kChunk) {
        const int64_t count = std::min(kChunk, size - done);
        load(chunk, 1, ElementAt(input, from + done * from_step), from_step, count);
        for (int64_t i = 0; i < count; ++i) chunk[i] = sum += chunk[i];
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
};

constexpr pterun_operator kOperators[] = {

    Declare<Extreme<ExtremeFold, std::greater<>>>("aten::amax.out", 3),
    Declare<Extreme<ExtremeFold, std::less<>>>("aten::amin.out", 3),
    Declare<Any>("aten::any.out", 3),
    Declare<Extreme<PositionFold, std::greater<>>>("aten::argmax.out", 3),
    Declare<Extreme<PositionFold, std::less<>>>("aten::argmin.out", 3),
    Declare<CumulativeSum>("aten::cumsum.out", 3),
    Declare<Mean>("aten::mean.out", 4),
    Declare<Sum>("aten::sum.IntList_out", 4),
};

}  // namespace

OperatorFamily reduction_operators() { return kOperators; }

}  // namespace pterun
