// A product by the chosen experts of a mixture, which reads them where they lie.

#include "kernels/core/operator.h"
#include "kernels/simd/attention.h"
#include "kernels/simd/kernels.h"
#include "runtime/support/parallel.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// Of the result, in a task. Each reads whole rows of the table, or long pieces of them.
constexpr int64_t kDotColumns = 64;
constexpr int64_t kSumColumns = 256;

Tensor SwapLastAxes(Tensor batch) {
  std::swap(batch.sizes[1], batch.sizes[2]);
  std::swap(batch.strides[1], batch.strides[2]);
  return batch;
}

const int64_t* ReadChoices(Workspace& space, const Tensor& index, int64_t experts) {
  const int64_t* const choices = Data<int64_t>(space.Read(index, PTERUN_INT64));
  for (int64_t i = 0; !space.is_planning() && i < Numel(index); ++i) {
    if (choices[i] < -experts || choices[i] >= experts) {
      Fail("index ", choices[i], " is out of range for ", experts, " experts");
    }
  }
  return choices;
}

// (input, table, index, sums_columns, table_is_left)
void ExpertProduct(Workspace& space) {
  const Call& call = space.call;
  const Tensor &table = call[1].float32_tensor(), &index = call[2].tensor();
  const bool sums_columns = call[3].boolean(), is_left = call[4].boolean();
  RequireRank(call[0].float32_tensor(), 3, "the input");
  RequireRank(table, 3, "the table");
  // With the table on the left, it is the transpose of the same product.
  const Tensor input = is_left ? SwapLastAxes(call[0].tensor()) : call[0].tensor();
  const int64_t batches = input.sizes[0], rows = input.sizes[1], depth = input.sizes[2];
  const int64_t width = table.sizes[sums_columns ? 1 : 2];
  const int64_t each = batches > 0 ? Numel(index) / batches : 1;
  if (depth != table.sizes[sums_columns ? 2 : 1] || depth == 0 || each * batches != Numel(index) ||
      width % fused::kExpertUnit != 0) {
    Fail("shape ", Sizes(input), " does not fit ", Numel(index), " experts out of shape ",
         Sizes(table));
  }
  const int64_t columns = each * width;
  const Dims sizes = is_left ? Dims{batches, columns, rows} : Dims{batches, rows, columns};
  float* const c = Data<float>(
      space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32, sizes, is_left ? Dims{0, 2, 1} : Dims()));
  const float* const a = Data<float>(space.Read(input, PTERUN_FLOAT32));
  const float* const weights = Data<float>(space.Read(table, PTERUN_FLOAT32));
  const int64_t* const choices = ReadChoices(space, index, table.sizes[0]);
  if (space.is_planning() || Product(sizes) == 0) return;

  const simd::AttentionKernels& kernels = *simd::Active().attention;
  const int64_t most = sums_columns ? kDotColumns : kSumColumns, pieces = CeilDiv(width, most);
  ParallelRanges(Numel(index) * pieces, most * depth, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t choice = task / pieces, batch = choice / each, first = task % pieces * most;
      const int64_t count = std::min(most, width - first);
      const int64_t expert = (choices[choice] + table.sizes[0]) % table.sizes[0];
      const float *const from = a + batch * rows * depth, *const b =
                                                              weights + expert * width * depth;
      float* const to = c + batch * rows * columns + choice % each * width + first;
      if (sums_columns) {
        kernels.dot({.queries = {from, rows, depth, depth},
                     .keys = {b + first * depth, count, depth, depth},
                     .scores = to,
                     .stride = columns,
                     .upcoming = {}});
      } else {
        kernels.multiply({.a = from,
                          .a_stride = depth,
                          .a_step = 1,
                          .b = b + first,
                          .b_stride = width,
                          .c = to,
                          .c_stride = columns,
                          .rows = rows,
                          .columns = count,
                          .depth = depth});
      }
    }
  });
}

constexpr Definition kOperators[] = {Declare<ExpertProduct>(fused::kExpertProduct)};

}  // namespace

OperatorFamily expert_product_operators() { return kOperators; }

}  // namespace pterun
