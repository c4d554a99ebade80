// Finding where elements fall among sorted boundaries, or among even bins.

#include <cmath>

#include "kernels/core/operator.h"
#include "kernels/engines/images.h"
#include "kernels/engines/selection.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// Probes as PyTorch does, so NaNs and boundaries out of order give its answers too. No branch could
// be foreseen, so there is none, and several searches go side by side.
template <int kElements, typename T>
void Search(int64_t* buckets, const T* elements, const T* boundaries, int64_t count,
            bool is_right) {
  int64_t begins[kElements] = {}, ends[kElements];
  std::ranges::fill(ends, count);
  for (int64_t left = count; left > 0; left /= 2) {
    for (int i = 0; i < kElements; ++i) {
      // A search that has ended probes on, and learns nothing new.
      const int64_t middle = std::min((begins[i] + ends[i]) >> 1, count - 1);
      const T boundary = boundaries[middle];
      const int64_t is_before =
          -int64_t(is_right ? boundary > elements[i] : boundary >= elements[i]);
      const int64_t is_open = -int64_t(begins[i] < ends[i]);
      ends[i] += (middle - ends[i]) & is_before & is_open;
      begins[i] += (middle + 1 - begins[i]) & ~is_before & is_open;
    }
  }
  std::ranges::copy(begins, buckets);
}

Tensor InOrder(Workspace& space, const Tensor& boundaries, const Tensor& sorter) {
  RequireShape(sorter, Sizes(boundaries), "the sorter");
  Selection selection(boundaries, /*wraps=*/false);
  selection.PlaceAlongAxis(sorter, sorter.rank - 1);
  selection.Expect(sorter);
  int64_t* const offsets = space.Take<int64_t>(selection.offset_count());
  const Tensor sorted = space.Temporary(boundaries.dtype, Sizes(boundaries));
  if (space.is_planning()) return sorted;
  selection.ClearOffsets(offsets);
  selection.AddOffsets(sorter, sorter.rank - 1);
  selection.Gather(sorted);
  return sorted;
}

// The boundaries are one row for all elements, or one for each of their rows. `sorter` may be null.
void FindBuckets(Workspace& space, const Argument& given, const Argument& rows, bool is_int32,
                 bool is_right, const Tensor* sorter) {
  const Tensor input = given.as_tensor(), &boundaries = rows.tensor();
  const int64_t count = boundaries.sizes[ExistingAxis(-1, boundaries.rank)];
  if (boundaries.rank > 1) {
    RequireRank(input, boundaries.rank, "the input");
    RequireShape(input, WithLastSizes(boundaries, Sizes(input).last(1)), "the input");
  }
  const DType common = ResultType(std::array{given, rows});
  if (IsComplex(common)) Fail("is not defined for ", DTypeName(common));
  const DType working = common == PTERUN_BOOL ? PTERUN_INT64 : WorkingType(common);
  // Both are rounded to their common dtype first, which can make unequal numbers equal.
  const Tensor elements = space.Read(space.Read(input, common), working);
  Tensor sorted = space.Read(space.Read(boundaries, common), working);
  if (sorter) sorted = InOrder(space, sorted, *sorter);
  const Tensor buckets =
      space.Write(is_int32 ? PTERUN_INT32 : PTERUN_INT64, PTERUN_INT64, Sizes(input));
  if (space.is_planning() || Numel(input) == 0) return;
  const int64_t per_row = boundaries.rank > 1 ? Sizes(input).back() : Numel(input);
  WithRealType(working, [&]<typename T>(T) {
    constexpr int64_t kTypicalProbes = 8, kSideBySide = 8;
    ForEachRun(Numel(input) / per_row, per_row, kTypicalProbes,
               [&](int64_t row, int64_t begin, int64_t end) {
                 const T* const own = Data<T>(sorted) + row * count;
                 const T* const from = Data<T>(elements) + row * per_row;
                 int64_t* const to = Data<int64_t>(buckets) + row * per_row;
                 for (; begin + kSideBySide <= end; begin += kSideBySide) {
                   Search<kSideBySide>(to + begin, from + begin, own, count, is_right);
                 }
                 for (; begin < end; ++begin)
                   Search<1>(to + begin, from + begin, own, count, is_right);
               });
  });
}

// (a tensor or a number, boundaries, whether the result is int32, whether ties go to the right)
void Bucketize(Workspace& space) {
  const Call& call = space.call;
  RequireRank(call[1].tensor(), 1, "the boundaries");
  FindBuckets(space, call[0], call[1], call[2].boolean(), call[3].boolean(), nullptr);
}

// (boundaries, input, whether the result is int32, right, the same as a word?, their order?)
void SearchSorted(Workspace& space) {
  const Call& call = space.call;
  const bool is_right = call[3].boolean() | (!call[4].is_none() && call[4].string() == "right");
  FindBuckets(space, call[1], call[0], call[2].boolean(), is_right,
              call[5].is_none() ? nullptr : &IndexTensor(call[5]));
}

// (input, bins, min, max). With equal bounds it takes the input's own. What lies outside is left
// out.
void Histogram(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  const DType working = FloatWorkingType(input);
  const int64_t bins = call[1].integer();
  double low = call[2].number(), high = call[3].number();
  if (bins < 1) Fail("there must be a bin, but there are ", bins);
  const Tensor from = space.Read(input, working, MemoryOrder(input));
  const Tensor counts = space.Write(input.dtype, PTERUN_INT64, Dims{bins});
  if (space.is_planning()) return;
  FillWithZeros(counts);
  WithFloatType(working, [&]<typename T>(T) {
    const std::span<const T> elements(Data<T>(from), Numel(from));
    if (low == high && !elements.empty()) {
      low = high = elements[0];
      for (const T x : elements) low = x < low || x != x ? x : low, high = x > high ? x : high;
    }
    if (low == high) --low, ++high;
    if (!(std::isfinite(high - low) && low < high)) Fail("cannot count from ", low, " to ", high);
    const T first = T(low), last = T(high);
    for (const T x : elements) {
      if (!(x >= first && x <= last)) continue;
      const T place = (x - first) * T(bins) / (last - first);
      ++Data<int64_t>(counts)[place < T(bins) ? std::min(int64_t(place), bins - 1) : bins - 1];
    }
  });
}

constexpr Definition kOperators[] = {
    Declare<Histogram>("aten::histc.out"),
    Declare<Bucketize>("aten::bucketize.Scalar_out"),
    Declare<Bucketize>("aten::bucketize.Tensor_out"),
    Declare<SearchSorted>("aten::searchsorted.Tensor_out"),
};

}  // namespace

OperatorFamily buckets_operators() { return kOperators; }

}  // namespace pterun
