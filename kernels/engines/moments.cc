#include "kernels/engines/moments.h"

#include "kernels/engines/pivot.h"

namespace pterun {
namespace {

constexpr int64_t kMostLines = LineBlock::kMostLines;

// Two passes, since there is no wider type to sum in.
void MeasureDoubles(Moments* moments, const double* data, const LineLayout& layout) {
  const auto [outer, length, inner] = layout;
  ParallelRanges(layout.count(), length, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const double* const first = data + line / inner * length * inner + line % inner;
      const double pivot = Pivot(*first);
      double sum = 0, squares = 0;
      for (int64_t k = 0; k < length; ++k) sum += first[k * inner] - pivot;
      const double mean = pivot + sum / double(length);
      for (int64_t k = 0; k < length; ++k) {
        squares += (first[k * inner] - mean) * (first[k * inner] - mean);
      }
      moments[line] = {mean, squares / double(length)};
    }
  });
}

// One pass. The pivot is an element, so the mean square is at most `length` times the variance, and
// float64 has the digits for that difference.
void MeasureFloats(Moments* moments, const float* data, const LineLayout& layout) {
  ForEachBlock(data, layout, [&](const LineBlock& block) {
    const simd::Lines& lines = block.lines;
    double pivots[kMostLines], sums[kMostLines], squares[kMostLines];
    for (int64_t i = 0; i < lines.count; ++i) {
      pivots[i] = Pivot(lines.data[block.are_columns ? i : i * lines.stride]);
    }
    block.reducers().distances(sums, squares, pivots, lines);
    for (int64_t i = 0; i < lines.count; ++i) {
      const double distance = sums[i] / double(lines.length);
      const double variance = squares[i] / double(lines.length) - distance * distance;
      moments[block.first_line + i] = {pivots[i] + distance, std::max(variance, 0.0)};
    }
  });
}

// Few long lines are cut into equal parts for the pool, by their shape alone.
int64_t CountParts(const LineLayout& layout) {
  constexpr int64_t kEnoughTasks = 32, kShortestPart = 256;
  int64_t parts = 1;
  while (layout.outer * parts < kEnoughTasks && layout.length % (2 * parts) == 0 &&
         layout.length / (2 * parts) >= kShortestPart) {
    parts *= 2;
  }
  return parts;
}

}  // namespace

const Moments* MeasureLines(Workspace& space, const Tensor& dense, const LineLayout& layout) {
  const int64_t parts = CountParts(layout);
  const LineLayout cut{layout.outer * parts, layout.length / parts, layout.inner};
  Moments* const whole = space.Take<Moments>(layout.count());
  Moments* const each = parts > 1 ? space.Take<Moments>(cut.count()) : whole;
  if (space.is_planning() || layout.count() == 0) return whole;
  if (layout.length == 0) {
    std::fill_n(whole, layout.count(), Moments{0, NAN});
  } else if (dense.dtype == PTERUN_FLOAT32) {
    MeasureFloats(each, Data<float>(dense), cut);
  } else {
    MeasureDoubles(each, Data<double>(dense), cut);
  }
  for (int64_t line = 0; parts > 1 && line < layout.count(); ++line) {
    const int64_t first = line / layout.inner * parts * layout.inner + line % layout.inner;
    whole[line] = Combine(each + first, parts, layout.inner);
  }
  return whole;
}

Moments Combine(const Moments* parts, int64_t count, int64_t stride) {
  Moments whole{0, 0};
  const double pivot = count > 0 ? Pivot(parts[0].mean) : 0;
  for (int64_t i = 0; i < count; ++i) whole.mean += parts[i * stride].mean - pivot;
  whole.mean = pivot + whole.mean / double(count);
  for (int64_t i = 0; i < count; ++i) {
    const auto [mean, variance] = parts[i * stride];
    whole.variance += variance + (mean - whole.mean) * (mean - whole.mean);
  }
  whole.variance /= double(count);
  return whole;
}

}  // namespace pterun
