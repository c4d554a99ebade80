// Sums, products, variances, extremes and truth along axes.

#include "runtime/backends/cuda/engines/reduction.h"

#include "runtime/backends/cuda/operator.h"
#include "runtime/toolkit/shapes.h"

namespace pterun::cuda {
namespace {

constexpr uint32_t kAllAxes = ~0u;

// The ways in which operators say what to reduce.
using Axes = uint32_t (*)(const Call&);
uint32_t Whole(const Call&) { return kAllAxes; }
// A list, one int, or none. No axes means all of them.
uint32_t Along(const Call& call) {
  const Dims axes = call[1].axes();
  return axes.empty() ? kAllAxes : AxisSet(axes, call[0].tensor().rank);
}
// Here an empty list means no axes.
uint32_t AlongExactly(const Call& call) {
  return call[1].is_none() ? kAllAxes : AxisSet(call[1].axes(), call[0].tensor().rank);
}

DType FloatOrInteger(DType dtype) { return IsFloating(dtype) ? PTERUN_FLOAT32 : PTERUN_INT64; }

// The shape rule keeps the input's order of axes, but Reduce() writes row-major.
void* WriteRows(Work& work, DType working, size_t output = 0) {
  work.Describe(Sizes(work.call.output(output)), {}, output);
  return work.Write(working, output).data;
}

// A dtype argument is ignored, since the output has that dtype.
void Total(Work& work, uint32_t axes, Fold fold) {
  const DType dtype = work.call.output().dtype;
  if (dtype == PTERUN_BOOL && fold == Fold::kSum) fold = Fold::kAny;
  if (dtype == PTERUN_BOOL && fold == Fold::kProduct) fold = Fold::kAll;
  const DType working = fold == Fold::kAny || fold == Fold::kAll ? PTERUN_BOOL
                        : fold == Fold::kMean                    ? PTERUN_FLOAT32
                                                                 : FloatOrInteger(dtype);
  const Tensor input = work.ReadStrided(work.call[0].tensor(), working);
  Reduce(work, {fold, input, axes, {WriteRows(work, working)}});
}

template <Axes kAxes, Fold kFold>
void Total(Work& work) {
  Total(work, kAxes(work.call), kFold);
}

// (input, axes, correction?, keep). `unbiased`, a bool, is a correction of 0 or 1.
template <bool kGivesMean>
void Variance(Work& work) {
  const Call& call = work.call;
  const Tensor input = work.ReadStrided(call[0].tensor(), PTERUN_FLOAT32);
  void* const variances = WriteRows(work, PTERUN_FLOAT32);
  void* const means = kGivesMean ? WriteRows(work, PTERUN_FLOAT32, 1) : nullptr;
  Reduce(work, {Fold::kVariance, input, Along(call), {variances, means}, call[2].number_or(1)});
}

enum Gives { kValues = 1, kPositions = 2, kBoth = 3 };

void Extreme(Work& work, uint32_t axes, Fold fold, Gives gives) {
  const DType working = FloatOrInteger(work.call[0].tensor().dtype);
  const Tensor input = work.ReadStrided(work.call[0].tensor(), working);
  void* const values = gives & kValues ? WriteRows(work, working) : nullptr;
  void* const positions =
      gives & kPositions ? WriteRows(work, PTERUN_INT64, gives == kBoth) : nullptr;
  Reduce(work, {fold, input, axes, {values, positions}});
}

template <Axes kAxes, Fold kFold, Gives kGives>
void Extreme(Work& work) {
  Extreme(work, kAxes(work.call), kFold, kGives);
}

void CumulativeSum(Work& work) {
  const DType working = FloatOrInteger(work.call.output().dtype);
  const Tensor from = AtLeastOneAxis(work.ReadStrided(work.call[0].tensor(), working));
  RunningSum(work, AtLeastOneAxis(work.Write(working)), from,
             WrapAxis(work.call[1].integer(), from.rank));
}

using enum Fold;

constexpr Implementation kOperators[] = {
    Standard("aten::amax.out", Extreme<Along, kMax, kValues>),
    Standard("aten::amin.out", Extreme<Along, kMin, kValues>),
    Standard("aten::any.all_out", Total<Whole, kAny>),
    Standard("aten::any.dims_out", Total<AlongExactly, kAny>),
    Standard("aten::any.out", Total<AlongExactly, kAny>),
    Standard("aten::argmax.out", Extreme<Along, kMax, kPositions>),
    Standard("aten::argmin.out", Extreme<Along, kMin, kPositions>),
    Standard("aten::cumsum.out", CumulativeSum),
    Standard("aten::max.dim_max", Extreme<Along, kMax, kBoth>),
    Standard("aten::max.unary_out", Extreme<Whole, kMax, kValues>),
    Standard("aten::mean.dtype_out", Total<Whole, kMean>),
    Standard("aten::mean.out", Total<Along, kMean>),
    Standard("aten::min.dim_min", Extreme<Along, kMin, kBoth>),
    Standard("aten::min.unary_out", Extreme<Whole, kMin, kValues>),
    Standard("aten::prod.int_out", Total<Along, kProduct>),
    Standard("aten::prod.out", Total<Whole, kProduct>),
    Standard("aten::sum.IntList_out", Total<Along, kSum>),
    Standard("aten::var.correction_out", Variance<false>),
    Standard("aten::var.out", Variance<false>),
    Standard("aten::var_mean.correction_out", Variance<true>),
};

}  // namespace

Family reduction_operators() { return kOperators; }

}  // namespace pterun::cuda
