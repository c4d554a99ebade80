// Distances between points, as p-norms of their differences. They are computed in float64.

#include <cmath>

#include "kernels/core/operator.h"
#include "kernels/core/widest_vectors.h"
#include "runtime/support/strided_loop.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

double ReadPower(const Argument& argument) {
  const double p = argument.number();
  if (!(p >= 0)) Fail("p is ", p, ", but must be 0 or more");
  return p;
}

// Points whose coordinates lie `stride` apart, and each beside those of the next point.
struct Points {
  const double* data;
  int64_t count;
  int64_t length;
  int64_t stride;
};

// Folds the differences from one point to each of the others, many at a time.
template <auto kAdd>
void FoldDifferences(double* __restrict totals, const double* point, Points others, double p) {
  constexpr int64_t kBlock = 32;
  const auto fold = [&](int64_t first, int64_t count) {
    double block[kBlock] = {};
    for (int64_t k = 0; k < others.length; ++k) {
      const double* const from = others.data + k * others.stride + first;
#pragma GCC unroll 4
      for (int64_t i = 0; i < count; ++i)
        block[i] = kAdd(block[i], std::abs(point[k] - from[i]), p);
    }
    std::copy_n(block, count, totals + first);
  };
  if (others.count < kBlock) return fold(0, others.count);
  // The last block overlaps the one before it.
  for (int64_t first = 0; first < others.count; first += kBlock) {
    fold(std::min(first, others.count - kBlock), kBlock);
  }
}

void TakeRoots(double* numbers, int64_t count) {
  for (int64_t i = 0; i < count; ++i) numbers[i] = std::sqrt(numbers[i]);
}

// PyTorch's maximum norm skips NaN between two sets of points, but not within one.
template <bool kMaximumSkipsNan>
void Measure(double* distances, const double* point, const Points& others, double p) {
  const auto fold = [&]<typename Add>(Add) {
    OnWidestVectors<FoldDifferences<Add{}>>(distances, point, others, p);
  };
  if (p == 0) return fold([](double sum, double d, double) { return sum + (d > 0 ? 1 : d); });
  if (p == 1) return fold([](double sum, double d, double) { return sum + d; });
  if (p == INFINITY) {
    return fold([](double max, double d, double) {
      return (d > max) | (!kMaximumSkipsNan & (d != d)) ? d : max;
    });
  }
  if (p == 2) {
    fold([](double sum, double d, double) { return sum + d * d; });
    return OnWidestVectors<TakeRoots>(distances, others.count);
  }
  fold([](double sum, double d, double p) { return sum + std::pow(d, p); });
  for (int64_t i = 0; i < others.count; ++i) distances[i] = std::pow(distances[i], 1 / p);
}

Tensor ReadTurned(Workspace& space, const Tensor& points) {
  Dims order = Dims::Iota(points.rank);
  std::swap(order[points.rank - 1], order[points.rank - 2]);
  // Only a copy within one dtype turns quickly.
  return space.Read(space.Read(points, points.dtype, order), PTERUN_FLOAT64, order);
}

// ([..., P, M], [..., R, M], p, how to compute?) -> [..., P, R]
//
// The last argument can let PyTorch go through a matrix product, which only loses precision.
void CrossDistances(Workspace& space) {
  const Tensor &left = space.call[0].tensor(), &right = space.call[1].tensor();
  RequireSameDType(left, right);
  FloatWorkingType(left);
  const double p = ReadPower(space.call[2]);
  if (left.rank < 2 || right.rank < 2 || Sizes(left).back() != Sizes(right).back()) {
    Fail("shapes ", Sizes(left), " and ", Sizes(right), " are not sets of points in one space");
  }
  const int64_t length = Sizes(left).back();
  // The first coordinate of each point, as [..., P, 1] and [..., 1, R].
  Tensor a = space.Read(left, PTERUN_FLOAT64), b = ReadTurned(space, right);
  a.sizes[a.rank - 1] = b.sizes[b.rank - 1] = 1;
  std::swap(b.sizes[b.rank - 1], b.sizes[b.rank - 2]);
  std::swap(b.strides[b.rank - 1], b.strides[b.rank - 2]);
  const Dims sizes = BroadcastShapes(Sizes(a), Sizes(b));
  const Tensor to = space.Write(left.dtype, PTERUN_FLOAT64, sizes);
  if (space.is_planning()) return;
  if (length == 0) return FillWithZeros(to);
  if (Numel(to) == 0) return;
  const int64_t others = sizes[sizes.size() - 1];
  Tensor rows = to;
  rows.sizes[rows.rank - 1] = b.sizes[b.rank - 1] = 1;
  a = Broadcast(a, Sizes(rows));
  b = Broadcast(b, Sizes(rows));
  const StridedLoop loop({&rows, &a, &b});
  constexpr int64_t kPiece = 512;
  const int64_t pieces = CeilDiv(others, kPiece);
  const auto measure = [&](int64_t row, int64_t first) {
    loop.Walk(row, row + 1, [&](const StridedLoop::Offsets& at, int64_t) {
      Measure<true>(
          Data<double>(to) + at[0] + first, Data<double>(a) + at[1],
          {Data<double>(b) + at[2] + first, std::min(kPiece, others - first), length, others}, p);
    });
  };
  ParallelRanges(pieces * loop.count(), length * std::min(kPiece, others) / 4,
                 [&](int64_t begin, int64_t end) {
                   for (int64_t task = begin; task < end; ++task) {
                     measure(task % loop.count(), task / loop.count() * kPiece);
                   }
                 });
}

// ([N, M], p) -> the distance from each point to each later one
void PairDistances(Workspace& space) {
  const Tensor& input = space.call[0].tensor();
  FloatWorkingType(input);
  RequireRank(input, 2, "the input");
  const double p = ReadPower(space.call[1]);
  const int64_t count = input.sizes[0], length = input.sizes[1];
  const int64_t pairs = count > 1 ? CheckedProduct(Dims{count, count - 1}) / 2 : 0;
  const double* points = Data<double>(space.Read(input, PTERUN_FLOAT64));
  const double* turned = Data<double>(ReadTurned(space, input));
  const Tensor to = space.Write(input.dtype, PTERUN_FLOAT64, Dims{pairs});
  if (space.is_planning()) return;
  if (length == 0) return FillWithZeros(to);
  ParallelRanges(count, count * length / 2, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      Measure<false>(Data<double>(to) + i * (2 * count - i - 1) / 2, points + i * length,
                     {turned + i + 1, count - i - 1, length, count}, p);
    }
  });
}

constexpr Definition kOperators[] = {
    Declare<CrossDistances>("aten::_cdist_forward.out"),
    Declare<PairDistances>("aten::_pdist_forward.out"),
};

}  // namespace

OperatorFamily distance_operators() { return kOperators; }

}  // namespace pterun
