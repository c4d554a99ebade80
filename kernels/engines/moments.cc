#include "kernels/engines/moments.h"

#include "kernels/engines/pivot.h"
#include "kernels/engines/summing.h"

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
      const auto average = [&](const auto& term) {
        const auto dense = [=](int64_t k) { return term(first[k]); };
        const auto strided = [=](int64_t k) { return term(first[k * inner]); };
        return (inner == 1 ? SumOf<double>(length, dense)
                           : SumInChains<double, 4>(length, strided)) /
               double(length);
      };
      const double mean = pivot + average([=](double x) { return x - pivot; });
      moments[line] = {mean, average([=](double x) { return (x - mean) * (x - mean); })};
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

void Measure(Moments* moments, const Tensor& dense, int64_t offset, const LineLayout& layout) {
  if (dense.dtype == PTERUN_FLOAT32) {
    return MeasureFloats(moments, Data<float>(dense) + offset, layout);
  }
  MeasureDoubles(moments, Data<double>(dense) + offset, layout);
}

// Few long lines are cut into parts for the pool, by their shape alone. A thread then reads the
// pixels that it wrote in the layer before.
int64_t CountParts(const LineLayout& layout) {
  constexpr int64_t kEnoughTasks = 16, kShortestPart = 64, kSmallestPart = 1 << 13;
  const int64_t shortest =
      std::max(kShortestPart, kSmallestPart / std::max<int64_t>(layout.inner, 1));
  int64_t parts = 1;
  while (layout.outer * parts < kEnoughTasks && layout.length / (2 * parts) >= shortest) parts *= 2;
  return parts;
}

// Of parts that lie `stride` apart. size(i) is how many elements part i has.
template <typename Size>
Moments CombineBySize(const Moments* parts, int64_t count, int64_t stride, const Size& size) {
  Moments whole{0, 0};
  const double pivot = count > 0 ? Pivot(parts[0].mean) : 0;
  double total = 0;
  for (int64_t i = 0; i < count; ++i) {
    whole.mean += (parts[i * stride].mean - pivot) * size(i);
    total += size(i);
  }
  whole.mean = pivot + whole.mean / total;
  for (int64_t i = 0; i < count; ++i) {
    const auto [mean, variance] = parts[i * stride];
    whole.variance += (variance + (mean - whole.mean) * (mean - whole.mean)) * size(i);
  }
  whole.variance /= total;
  return whole;
}

}  // namespace

const Moments* MeasureLines(Workspace& space, const Tensor& dense, const LineLayout& layout) {
  const auto [outer, length, inner] = layout;
  const int64_t parts = CountParts(layout);
  Moments* const whole = space.Take<Moments>(layout.count());
  Moments* const each = space.Take<Moments>(parts > 1 ? parts * layout.count() : 0);
  if (space.is_planning() || layout.count() == 0) return whole;
  if (length == 0) {
    std::fill_n(whole, layout.count(), Moments{0, NAN});
  } else if (parts == 1) {
    Measure(whole, dense, 0, layout);
  } else {
    // The last part takes what is left over.
    const auto size = [&](int64_t part) {
      return length / parts + (part + 1 == parts ? length % parts : 0);
    };
    ParallelFor(outer * parts, [&](int64_t task) {
      const int64_t part = task % parts, first = task / parts * length + part * size(0);
      Measure(each + task * inner, dense, first * inner, {1, size(part), inner});
    });
    for (int64_t line = 0; line < layout.count(); ++line) {
      const int64_t first = line / inner * parts * inner + line % inner;
      whole[line] = CombineBySize(each + first, parts, inner, size);
    }
  }
  return whole;
}

Moments Combine(const Moments* parts, int64_t count, int64_t stride) {
  return CombineBySize(parts, count, stride, [](int64_t) { return 1.0; });
}

}  // namespace pterun
