// Finding where elements fall among sorted boundaries.

#include "kernels/core/operator.h"
#include "runtime/support/parallel.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// Probes as PyTorch does, so NaNs and boundaries out of order give its answers too.
template <typename T>
int64_t FindBucket(T element, const T* boundaries, int64_t count, bool is_right) {
  int64_t begin = 0, end = count;
  while (begin < end) {
    const int64_t middle = begin + (end - begin) / 2;
    if (is_right ? boundaries[middle] > element : boundaries[middle] >= element) {
      end = middle;
    } else {
      begin = middle + 1;
    }
  }
  return begin;
}

// (a tensor or a number, boundaries, whether the result is int32, whether ties go to the right)
void Bucketize(Workspace& space) {
  const Call& call = space.call;
  const Tensor input = call[0].as_tensor(), &boundaries = call[1].tensor();
  const bool is_right = call[3].boolean();
  RequireRank(boundaries, 1, "the boundaries");
  const DType common = ResultType(std::array{call[0], call[1]});
  if (IsComplex(common)) Fail("is not defined for ", DTypeName(common));
  const DType working = common == PTERUN_BOOL ? PTERUN_INT64 : WorkingType(common);
  // Both are rounded to their common dtype first, which can make unequal numbers equal.
  const Tensor elements = space.Read(space.Read(input, common), working);
  const Tensor sorted = space.Read(space.Read(boundaries, common), working);
  const Tensor buckets =
      space.Write(call[2].boolean() ? PTERUN_INT32 : PTERUN_INT64, PTERUN_INT64, Sizes(input));
  if (space.is_planning()) return;
  WithRealType(working, [&]<typename T>(T) {
    constexpr int64_t kTypicalProbes = 8;
    ParallelRanges(Numel(input), kTypicalProbes, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        Data<int64_t>(buckets)[i] =
            FindBucket(Data<T>(elements)[i], Data<T>(sorted), sorted.sizes[0], is_right);
      }
    });
  });
}

constexpr Definition kOperators[] = {
    Declare<Bucketize>("aten::bucketize.Scalar_out"),
    Declare<Bucketize>("aten::bucketize.Tensor_out"),
};

}  // namespace

OperatorFamily buckets_operators() { return kOperators; }

}  // namespace pterun
