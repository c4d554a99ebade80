// Sums, products, variances, extremes and truth along axes.

#include "kernels/engines/reduction.h"

#include <functional>

#include "kernels/core/operator.h"
#include "kernels/engines/folds.h"
#include "kernels/engines/moments.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// Calls visit(T()) for the type that sums into this dtype take their elements in.
template <typename Visit>
void WithSumType(DType dtype, const Visit& visit) {
  if (IsComplex(dtype)) return WithComplexType(dtype, visit);
  if (IsFloating(dtype)) return visit(double());
  visit(int64_t());
}

// Calls reduce(results, block) for blocks of lines, and stores those float64 results.
template <typename Reduce>
void ReduceLines(const Reduction& reduction, const LineLayout& layout, const Tensor& output,
                 const Reduce& reduce) {
  const Converter store = FindConverter(output.dtype, PTERUN_FLOAT64);
  ForEachBlock(Data<float>(reduction.input()), layout, [&](const LineBlock& block) {
    double results[LineBlock::kMostLines];
    reduce(results, block);
    store(ElementAt(output, block.first_line), 1, results, 1, block.lines.count);
  });
}

// A few dense columns would leave lanes idle, so several of their rows count as one wide row.
void SumColumns(double* sums, const simd::Lines& columns) {
  constexpr int64_t kWide = 64;
  const auto sum = simd::ActiveLoops().columns.sum;
  const int64_t together = kWide / columns.count, rows = together ? columns.length / together : 0;
  if (together < 2 || rows < 4 || columns.stride != columns.count) return sum(sums, columns);
  const int64_t width = together * columns.count;
  double parts[kWide];
  sum(parts, {columns.data, width, rows, width});
  for (int64_t i = rows * width; i < columns.length * columns.count; ++i) {
    parts[i - rows * width] += columns.data[i];
  }
  for (int64_t i = width - 1; i >= columns.count; --i) parts[i - columns.count] += parts[i];
  std::copy_n(parts, columns.count, sums);
}

void SumLines(double* sums, const LineBlock& block) {
  if (block.are_columns && !block.turned) return SumColumns(sums, block.lines);
  block.reducers().sum(sums, block.lines);
}

void Scale(double* numbers, int64_t count, double factor) {
  for (int64_t i = 0; i < count; ++i) numbers[i] *= factor;
}

// A few long columns, as in the mean of an image, would be too few tasks. They are summed in parts
// that the shape fixes, so the thread count changes no bit. Returns whether these are such columns.
bool SumColumnsInParts(const float* input, const LineLayout& layout, float* output,
                       double divisor) {
  constexpr int64_t kParts = 16, kLeastPart = 1 << 12;
  const auto [outer, length, inner] = layout;
  if (inner == 1 || inner > LineBlock::kMostLines || length * inner < kParts * kLeastPart) {
    return false;
  }
  ParallelFor(outer, [&](int64_t plane) {
    alignas(64) double sums[kParts][LineBlock::kMostLines];
    ParallelFor(kParts, [&](int64_t part) {
      const int64_t begin = length * part / kParts, end = length * (part + 1) / kParts;
      SumColumns(sums[part], {input + (plane * length + begin) * inner, inner, end - begin, inner});
    });
    for (int64_t part = 1; part < kParts; ++part) {
      for (int64_t i = 0; i < inner; ++i) sums[0][i] += sums[part][i];
    }
    for (int64_t i = 0; i < inner; ++i) output[plane * inner + i] = float(sums[0][i] / divisor);
  });
  return true;
}

// Planes as small as a point's few neighbours take less time than a call of a vector kernel.
template <int64_t kColumns>
void SumSmallPlanes(const float* input, const LineLayout& layout, float* output, double divisor) {
  ParallelRanges(layout.outer, layout.length * kColumns, [&](int64_t begin, int64_t end) {
    const double factor = 1 / divisor;
    const float* row = input + begin * layout.length * kColumns;
    for (int64_t plane = begin; plane < end; ++plane) {
      double sums[kColumns] = {};
      for (int64_t left = layout.length; left > 0; --left, row += kColumns) {
        for (int64_t i = 0; i < kColumns; ++i) sums[i] += row[i];
      }
      for (int64_t i = 0; i < kColumns; ++i) output[plane * kColumns + i] = float(sums[i] * factor);
    }
  });
}

// Null unless the planes are such.
auto* FindSumOfSmallPlanes(const LineLayout& layout) {
  constexpr int64_t kMostRows = 20;
  constexpr std::array kSums{SumSmallPlanes<2>, SumSmallPlanes<3>, SumSmallPlanes<4>};
  const bool fits = layout.inner >= 2 && layout.inner <= 4 && layout.length <= kMostRows;
  return fits ? kSums[layout.inner - 2] : nullptr;
}

// Returns whether float32 holds the input, and so it has summed it.
bool SumFloats(const Reduction& reduction, const Tensor& output, bool averages) {
  if (WorkingType(reduction.input().dtype) != PTERUN_FLOAT32 || !IsFloating(output.dtype))
    return false;
  const std::optional<LineLayout> layout = reduction.AsLines();
  if (!layout) {
    reduction.Run({&output}, FloatSumFold{{averages}});
    return true;
  }
  const double divisor = averages ? double(layout->length) : 1;
  if (output.dtype == PTERUN_FLOAT32) {
    const float* const input = Data<float>(reduction.input());
    if (const auto sum = FindSumOfSmallPlanes(*layout)) {
      sum(input, *layout, Data<float>(output), divisor);
      return true;
    }
    if (SumColumnsInParts(input, *layout, Data<float>(output), divisor)) return true;
  }
  ReduceLines(reduction, *layout, output, [&](double* sums, const LineBlock& block) {
    SumLines(sums, block);
    if (!averages) return;
    if (output.dtype != PTERUN_FLOAT64) {
      return OnWidestVectors<Scale>(sums, block.lines.count, 1 / divisor);
    }
    for (int64_t i = 0; i < block.lines.count; ++i) sums[i] /= divisor;
  });
  return true;
}

template <typename Beats>
void FindFloatExtremes(const Reduction& reduction, const Reduction::Outputs& outputs) {
  // Positions count in row-major order, which over several axes need not be that of memory.
  const bool fits = !outputs.second || reduction.has_one_axis() || IsDense(reduction.input());
  const std::optional<LineLayout> layout = fits ? reduction.AsLines() : std::nullopt;
  if (!layout) return reduction.Run(outputs, FloatExtremeFold<Beats>{{bool(outputs.second)}});
  ForEachBlock(Data<float>(reduction.input()), *layout, [&](const LineBlock& block) {
    float values[LineBlock::kMostLines];
    int32_t positions[LineBlock::kMostLines];
    ExtremeKernel<Beats>(block.reducers())(values, outputs.second ? positions : nullptr,
                                           block.lines);
    const auto store = [&](const Tensor* to, DType dtype, const void* from) {
      if (to)
        FindConverter(to->dtype, dtype)(ElementAt(*to, block.first_line), 1, from, 1,
                                        block.lines.count);
    };
    store(outputs.first, PTERUN_FLOAT32, values);
    store(outputs.second, PTERUN_INT32, positions);
  });
}

constexpr uint32_t kAllAxes = ~0u;

// A list, one int, or none. No axes means all of them.
uint32_t NamedAxes(const Call& call) {
  const Dims axes = call[1].axes();
  return axes.empty() ? kAllAxes : AxisSet(axes, call[0].tensor().rank);
}

// The ways in which operators say what to reduce.
Reduction Whole(Workspace& space) { return {space, kAllAxes, false}; }
template <size_t kKeepAxes = 2>
Reduction Along(Workspace& space) {
  return {space, NamedAxes(space.call), space.call[kKeepAxes].boolean()};
}
// Here an empty list means no axes.
Reduction AlongExactly(Workspace& space) {
  const Call& call = space.call;
  return {space, call[1].is_none() ? kAllAxes : AxisSet(call[1].axes(), call[0].tensor().rank),
          call[2].boolean()};
}

// A dtype argument is ignored, since the output has that dtype.
template <auto kReduction, auto kRun>
void Reduce(Workspace& space) {
  const Reduction reduction = kReduction(space);
  if (space.is_planning()) return reduction.SetOutput(space.call);
  kRun(reduction, space.call.output());
}

void Any(const Reduction& reduction, const Tensor& output) {
  reduction.Run<TruthFold<false>>({&output});
}

void Sum(const Reduction& reduction, const Tensor& output) {
  if (output.dtype == PTERUN_BOOL) return Any(reduction, output);
  if (SumFloats(reduction, output, false)) return;
  WithSumType(output.dtype, [&]<typename T>(T) { reduction.Run<SumFold<T>>({&output}); });
}

void SumSquares(const Reduction& reduction, const Tensor& output) {
  const std::optional<LineLayout> layout = reduction.AsLines();
  if (!layout) return reduction.Run<SquaresFold>({&output});
  ReduceLines(reduction, *layout, output, [](double* squares, const LineBlock& block) {
    static constexpr double kZeros[LineBlock::kMostLines] = {};
    double sums[LineBlock::kMostLines];
    block.reducers().distances(sums, squares, kZeros, block.lines);
  });
}

void Mean(const Reduction& reduction, const Tensor& output) {
  if (IsComplex(output.dtype)) return reduction.Run({&output}, SumFold<Complex128>{true});
  if (!SumFloats(reduction, output, true)) reduction.Run({&output}, SumFold<double>{true});
}

void Multiply(const Reduction& reduction, const Tensor& output) {
  if (output.dtype == PTERUN_BOOL) return reduction.Run<TruthFold<true>>({&output});
  const std::optional<LineLayout> layout = reduction.AsLines();
  if (layout && IsFloating(output.dtype) &&
      (layout->inner > 1 || layout->length <= LineBlock::kShortRow)) {
    return ReduceLines(reduction, *layout, output, [](double* products, const LineBlock& block) {
      simd::ActiveLoops().product_of_columns(products, block.lines);
    });
  }
  if (WorkingType(reduction.input().dtype) == PTERUN_FLOAT32 && IsFloating(output.dtype)) {
    return reduction.Run<FloatProductFold>({&output});
  }
  WithSumType(output.dtype, [&]<typename T>(T) { reduction.Run<ProductFold<T>>({&output}); });
}

void StoreMoments(const Reduction::Outputs& outputs, const Moments* moments,
                  const LineLayout& lines, double correction) {
  constexpr int64_t kMost = LineBlock::kMostLines;
  const double length = double(lines.length), divisor = std::max(length - correction, 0.0);
  ParallelRanges(lines.count(), 2, [&](int64_t begin, int64_t end) {
    for (; begin < end; begin += kMost) {
      const int64_t count = std::min(kMost, end - begin);
      double values[kMost];
      const auto store = [&](const Tensor& output, const auto& value) {
        std::transform(moments + begin, moments + begin + count, values, value);
        FindConverter(output.dtype, PTERUN_FLOAT64)(ElementAt(output, begin), 1, values, 1, count);
      };
      store(*outputs.first, [&](const Moments& each) { return each.variance * length / divisor; });
      if (outputs.second) store(*outputs.second, [](const Moments& each) { return each.mean; });
    }
  });
}

// (input, axes, correction?, keep). `unbiased`, a bool, is a correction of 0 or 1.
template <bool kGivesMean>
void Variance(Workspace& space) {
  const Call& call = space.call;
  const Reduction reduction = Along<3>(space);
  const double correction = call[2].number_or(1);
  const std::optional<LineLayout> lines = reduction.AsLines();
  const Moments* const moments = lines ? MeasureLines(space, reduction.input(), *lines) : nullptr;
  if (space.is_planning()) {
    reduction.SetOutput(call);
    if (kGivesMean) reduction.SetOutput(call, 1);
    return;
  }
  const Reduction::Outputs outputs{&call.output(), kGivesMean ? &call.output(1) : nullptr};
  if (lines) return StoreMoments(outputs, moments, *lines, correction);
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
  const Reduction reduction = kReduction(space);
  if (space.is_planning()) {
    if (IsComplex(input.dtype)) Fail("is not defined for ", DTypeName(input.dtype));
    if (reduction.count() == 0) Fail("an empty axis of shape ", Sizes(input), " has no extreme");
    reduction.SetOutput(call);
    if (kGives == kBoth) reduction.SetOutput(call, 1);
    return;
  }
  const Tensor* values = kGives & kValues ? &call.output() : nullptr;
  const Tensor* positions = kGives & kPositions ? &call.output(kGives == kBoth) : nullptr;
  const Reduction::Outputs outputs{values, positions, /*is_ordered=*/positions != nullptr};
  if (WorkingType(input.dtype) == PTERUN_FLOAT32)
    return FindFloatExtremes<Beats>(reduction, outputs);
  if (IsFloating(input.dtype)) return reduction.Run<ExtremeFold<double, Beats>>(outputs);
  reduction.Run(outputs, IntegerExtremeFold<Beats>{{bool(positions)}});
}

template <auto kReduction, Gives kGives>
constexpr auto Max = Extreme<kReduction, std::greater<>, kGives>;
template <auto kReduction, Gives kGives>
constexpr auto Min = Extreme<kReduction, std::less<>, kGives>;

constexpr Definition kOperators[] = {
    Declare<Max<Along<>, kValues>>("aten::amax.out"),
    Declare<Min<Along<>, kValues>>("aten::amin.out"),
    Declare<Reduce<Whole, Any>>("aten::any.all_out"),
    Declare<Reduce<AlongExactly, Any>>("aten::any.dims_out"),
    Declare<Reduce<AlongExactly, Any>>("aten::any.out"),
    Declare<Max<Along<>, kPositions>>("aten::argmax.out"),
    Declare<Min<Along<>, kPositions>>("aten::argmin.out"),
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
    Declare<Reduce<Along<>, SumSquares>>(fused::kSumOfSquares),
};

}  // namespace

OperatorFamily reduction_operators() { return kOperators; }

}  // namespace pterun
