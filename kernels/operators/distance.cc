// Distances between points, as p-norms of their differences. They are computed in float64.

#include <cmath>

#include "kernels/core/operator.h"
#include "runtime/support/strided_loop.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

double ReadPower(const Argument& argument) {
  const double p = argument.number();
  if (!(p >= 0)) Fail("p is ", p, ", but must be 0 or more");
  return p;
}

// PyTorch's maximum norm skips NaN between two sets of points, but not within one.
template <bool kMaximumSkipsNan>
double Distance(const double* a, const double* b, int64_t count, double p) {
  const auto fold = [&](const auto& add) {
    double total = 0;
    for (int64_t i = 0; i < count; ++i) total = add(total, std::abs(a[i] - b[i]));
    return total;
  };
  if (p == 0) return fold([](double sum, double d) { return sum + (d > 0 ? 1 : d); });
  if (p == 1) return fold([](double sum, double d) { return sum + d; });
  if (p == 2) return std::sqrt(fold([](double sum, double d) { return sum + d * d; }));
  if (p == INFINITY) {
    return fold(
        [](double max, double d) { return d > max || (!kMaximumSkipsNan && d != d) ? d : max; });
  }
  return std::pow(fold([&](double sum, double d) { return sum + std::pow(d, p); }), 1 / p);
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
  Tensor a = space.Read(left, PTERUN_FLOAT64), b = space.Read(right, PTERUN_FLOAT64);
  a.sizes[a.rank - 1] = b.sizes[b.rank - 1] = 1;
  std::swap(b.sizes[b.rank - 1], b.sizes[b.rank - 2]);
  std::swap(b.strides[b.rank - 1], b.strides[b.rank - 2]);
  const Dims sizes = BroadcastShapes(Sizes(a), Sizes(b));
  const Tensor to = space.Write(left.dtype, PTERUN_FLOAT64, sizes);
  if (space.is_planning()) return;
  if (length == 0) return FillWithZeros(to);
  a = Broadcast(a, sizes);
  b = Broadcast(b, sizes);
  const StridedLoop loop({&to, &a, &b});
  const auto measure = [&](const StridedLoop::Offsets& at, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      Data<double>(to)[at[0] + i] =
          Distance<true>(Data<double>(a) + at[1] + i * loop.steps()[1],
                         Data<double>(b) + at[2] + i * loop.steps()[2], length, p);
    }
  };
  loop.WalkInParallel(measure, length);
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
  const Tensor to = space.Write(input.dtype, PTERUN_FLOAT64, Dims{pairs});
  if (space.is_planning()) return;
  ParallelRanges(count, count * length / 2, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      double* row = Data<double>(to) + i * (2 * count - i - 1) / 2;
      for (int64_t j = i + 1; j < count; ++j) {
        *row++ = Distance<false>(points + i * length, points + j * length, length, p);
      }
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
