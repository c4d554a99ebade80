// Operators that write elements to the positions that an index gives along one axis.

#include <functional>

#include "kernels/core/operator.h"
#include "kernels/engines/division.h"
#include "kernels/engines/selection.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// The part of a tensor that the index covers.
Tensor Covered(const Tensor& source, const Tensor& index, DType dtype) {
  const Tensor values = AtLeastOneAxis(source);
  if (values.dtype != dtype)
    Fail("cannot put ", DTypeName(values.dtype), " into ", DTypeName(dtype));
  if (!std::ranges::equal(Sizes(index), Sizes(values), std::less_equal<>())) {
    Fail("an index of shape ", Sizes(index), " does not fit a source of shape ", Sizes(values));
  }
  return StridedTensor(values.data, values.dtype, Sizes(index), Strides(values));
}

// Reads (input, axis, index, a tensor or a number), and starts the output as a copy of the input.
struct Scattering {
  Scattering(Workspace& space, DType working) {
    const Call& call = space.call;
    const Tensor &input = call[0].tensor(), index = AtLeastOneAxis(IndexTensor(call[2]));
    const int axis = WrapAxis(call[1].integer(), input.rank);
    output = AtLeastOneAxis(space.Write(input.dtype, working, Sizes(input), MemoryOrder(input)));
    if (!space.is_planning()) ConvertTensor(output, input);
    if (Numel(index) == 0) return;
    values = call[3].kind() == PTERUN_KIND_TENSOR ? Covered(call[3].tensor(), index, input.dtype)
                                                  : call[3].as_tensor();
    if (values.dtype != working) values = space.Read(values, working);
    Selection found(output, /*wraps=*/false);
    found.PlaceAlongAxis(index, axis);
    found.Expect(index);
    int64_t* const offsets = space.Take<int64_t>(found.offset_count());
    if (space.is_planning()) return;
    found.ClearOffsets(offsets);
    found.AddOffsets(index, axis);
    selection.emplace(found);
  }

  Tensor output;
  Tensor values;
  std::optional<Selection> selection;  // If there is anything to write now.
};

template <bool kAccumulates>
void Scatter(Workspace& space) {
  const Scattering job(space, space.call[0].tensor().dtype);
  if (!job.selection) return;
  if (kAccumulates) return job.selection->ScatterAdd(job.values);
  job.selection->Scatter(job.values);
}

// The counts lie as the sums do.
template <typename T>
void Average(const Scattering& job, T* counts, bool includes_input) {
  T one = 1, *const sums = Data<T>(job.output);
  std::fill_n(counts, Numel(job.output), T(includes_input));
  job.selection->On(counts).ScatterAdd(DenseTensor(&one, kDTypeOf<T>, {}));
  for (int64_t i = 0, end = Numel(job.output); i < end; ++i) {
    const T count = counts[i] == T(0) ? T(1) : counts[i];
    if constexpr (std::integral<T>) {
      sums[i] = FlooredQuotient(sums[i], count);
    } else {
      sums[i] /= std::real(count);
    }
  }
}

template <typename T>
void Reduce(const Scattering& job, std::string_view way, bool includes_input, T* counts) {
  const Selection& selection = *job.selection;
  T nothing = way == "prod";
  // Each value is one of those that its position is the extreme of.
  if (!includes_input) {
    selection.Scatter(way.starts_with("am") ? job.values : DenseTensor(&nothing, kDTypeOf<T>, {}));
  }
  if (way == "prod") return selection.Combine<T, std::multiplies<T>{}>(job.values);
  if constexpr (!ComplexNumber<T>) {
    constexpr auto kMax = [](T a, T b) { return (b > a) | (b != b) ? b : a; };
    constexpr auto kMin = [](T a, T b) { return (b < a) | (b != b) ? b : a; };
    if (way == "amax") return selection.Combine<T, kMax>(job.values);
    if (way == "amin") return selection.Combine<T, kMin>(job.values);
  }
  selection.ScatterAdd(job.values);
  if (way == "mean") Average(job, counts, includes_input);
}

// (..., how to reduce, whether the input's own element takes part)
void ScatterReduce(Workspace& space) {
  const Tensor& input = space.call[0].tensor();
  const std::string_view way = space.call[4].string();
  const bool includes_input = space.call[5].boolean(), compares = way == "amax" || way == "amin";
  if (!compares && way != "sum" && way != "prod" && way != "mean") {
    Fail("the reduction is '", way, "', but must be sum, prod, mean, amax or amin");
  }
  if (compares && IsComplex(input.dtype)) Fail("is not defined for ", DTypeName(input.dtype));
  space.call[3].tensor();
  const DType working = input.dtype == PTERUN_BOOL ? PTERUN_INT64 : WorkingType(input.dtype);
  const Scattering job(space, working);
  const Tensor counts = space.Temporary(working, Dims{way == "mean" ? Numel(input) : 0});
  if (!job.selection) return;
  const auto reduce = [&]<typename T>(T) { Reduce(job, way, includes_input, Data<T>(counts)); };
  if (IsComplex(working)) return WithComplexType(working, reduce);
  WithRealType(working, reduce);
}

constexpr Definition kOperators[] = {
    Declare<Scatter<false>>("aten::scatter.src_out"),
    Declare<Scatter<false>>("aten::scatter.value_out"),
    Declare<Scatter<true>>("aten::scatter_add.out"),
    Declare<ScatterReduce>("aten::scatter_reduce.two_out"),
};

}  // namespace

OperatorFamily scatter_operators() { return kOperators; }

}  // namespace pterun
