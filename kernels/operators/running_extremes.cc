// The smallest or largest element so far along an axis, and where it was.

#include <functional>

#include "kernels/core/operator.h"
#include "runtime/support/parallel.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// The tensors are [outer, size, inner]. The later of two equal elements wins, and so does a NaN.
template <typename Replaces, typename T>
void Scan(T* values, int64_t* positions, const T* from, int64_t outer, int64_t size,
          int64_t inner) {
  ParallelRanges(outer * inner, size, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      int64_t at = line / inner * size * inner + line % inner, position = 0;
      T extreme = from[at];
      for (int64_t i = 0; i < size; ++i, at += inner) {
        if (from[at] != from[at] || Replaces()(from[at], extreme)) {
          extreme = from[at];
          position = i;
        }
        values[at] = extreme;
        positions[at] = position;
      }
    }
  });
}

// (input, axis) -> (values, positions)
template <typename Replaces>
void RunningExtreme(Workspace& space) {
  const Tensor& input = space.call[0].tensor();
  const int axis = WrapAxis(space.call[1].integer(), input.rank);
  const DType working = input.dtype == PTERUN_BOOL ? PTERUN_INT64 : RealWorkingType(input);
  const Tensor from = AtLeastOneAxis(space.Read(input, working));
  const Tensor values = space.Write(input.dtype, working, Sizes(input));
  const Tensor positions = space.Write(PTERUN_INT64, PTERUN_INT64, Sizes(input), {}, 1);
  if (space.is_planning() || Numel(input) == 0) return;
  WithRealType(working, [&]<typename T>(T) {
    Scan<Replaces>(Data<T>(values), Data<int64_t>(positions), Data<T>(from),
                   Product(Sizes(from).first(axis)), from.sizes[axis],
                   Product(Sizes(from).subspan(axis + 1)));
  });
}

constexpr Definition kOperators[] = {
    Declare<RunningExtreme<std::greater_equal<>>>("aten::cummax.out"),
    Declare<RunningExtreme<std::less_equal<>>>("aten::cummin.out"),
};

}  // namespace

OperatorFamily running_extremes_operators() { return kOperators; }

}  // namespace pterun
