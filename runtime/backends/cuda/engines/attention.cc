#include "runtime/backends/cuda/engines/attention.h"

#include <bit>
#include <cfloat>
#include <cmath>

#include "runtime/backends/cuda/device/attention.h"
#include "runtime/backends/cuda/strided.h"

namespace pterun::cuda {
namespace {

using namespace attention;

constexpr int64_t kMostLoneQueries = 4;
constexpr int64_t kMostSplits = 32;
// Fewer keys than these take less time than the launch that joins the splits.
constexpr int64_t kShortestSplit = 256;
// The kernels add sizes in 32 bits.
constexpr int64_t kLargestSize = 1 << 29;

int64_t Rows(const Tensor& tensor) { return tensor.sizes[tensor.rank - 2]; }
int64_t Columns(const Tensor& tensor) { return tensor.sizes[tensor.rank - 1]; }

AttentionOperand Describe(const Tensor& tensor) {
  Tensor heads = tensor;
  heads.rank -= 2;
  const int64_t down = tensor.strides[heads.rank], across = tensor.strides[heads.rank + 1];
  uint64_t multiples = Address(tensor) / sizeof(float) | Columns(tensor);
  for (int axis = 0; axis <= heads.rank; ++axis) {
    if (tensor.sizes[axis] > 1) multiples |= tensor.strides[axis];
  }
  return {.data = Data<float>(tensor),
          .row_stride = down,
          .column_stride = across,
          .columns = int32_t(Columns(tensor)),
          .has_quads = across == 1 && multiples % 4 == 0,
          .heads = StridedInOrder<1>({&heads, 1}, Dims::Iota(heads.rank))};
}

// How the work is cut into blocks, which follows from the shapes alone.
struct Plan {
  Plan(const Attention& attention, int64_t multiprocessors)
      : heads(Product(Sizes(attention.query).first(attention.query.rank - 2))),
        queries(Rows(attention.query)),
        enough_blocks(4 * multiprocessors) {
    const int64_t columns = Columns(attention.value), keys = Rows(attention.key);
    if (queries <= kMostLoneQueries) {
      const uint64_t quads = CeilDiv(std::max(columns, Columns(attention.key)), 4);
      lanes = std::clamp<int64_t>(std::bit_ceil(quads), 8, kWarp);
      panels = CeilDiv(columns, 4 * lanes);
      blocks = heads * panels * queries;
      return;
    }
    panels = CeilDiv(columns, kTile);
    blocks = heads * panels * CeilDiv(queries, kTallBand);
    kernel = kAttendTallBands;
    if (queries > kTallBand / 2 && blocks * CountSplits(keys) >= multiprocessors) return;
    blocks = heads * panels * CeilDiv(queries, kShortBand);
    kernel = kAttendShortBands;
  }

  int64_t CountSplits(int64_t keys) const {
    return std::clamp<int64_t>(
        std::min(CeilDiv(enough_blocks, blocks), CeilDiv(keys, kShortestSplit)), 1, kMostSplits);
  }

  const int64_t heads;
  const int64_t queries;
  const int64_t enough_blocks;
  Kernel<AttentionArguments> kernel = kAttendAlone;
  int64_t lanes = 0;
  int64_t panels;
  int64_t blocks;  // For each split.
};

// The file may scale the queries and keys before it multiplies them, and so avoid an overflow. A
// power of two does that as well, and rounds nothing.
float QueryScale(float scale) {
  if (!(scale >= FLT_MIN && scale <= FLT_MAX)) return scale;
  return std::ldexp(1.0f, std::ilogb(std::min(scale, 1.0f)));
}

}  // namespace

void Attend(Work& work, const Attention& attention) {
  if (Numel(attention.output) == 0) return;
  const Plan plan(attention, work.gpu().multiprocessors());
  if (std::max({plan.heads, plan.queries, Rows(attention.key), Columns(attention.key),
                Columns(attention.value)}) > kLargestSize) {
    Unsupported("attention with an axis longer than ", kLargestSize);
  }
  const int64_t most_splits = plan.CountSplits(Rows(attention.key));
  const int64_t parts = most_splits > 1 ? plan.heads * plan.queries * most_splits : 0;
  const int64_t splits = plan.CountSplits(attention.keys);
  const float query_scale = QueryScale(attention.scale);
  const AttentionArguments arguments{
      .split_progress = work.Take<SoftmaxProgress>(parts),
      .split_results = work.Take<float>(parts * Columns(attention.value)),
      .splits = int32_t(splits),
      .heads = int32_t(plan.heads),
      .queries = int32_t(plan.queries),
      .keys = int32_t(attention.keys),
      .first_limit =
          int32_t(attention.causal_offset ? *attention.causal_offset + 1 : attention.keys),
      .panels = int32_t(plan.panels),
      .lanes = int32_t(plan.lanes),
      .zero_if_hidden = attention.zero_if_hidden,
      .mask_fills = attention.mask_fills,
      .query_scale = query_scale,
      .score_scale = std::isnormal(query_scale) ? attention.scale / query_scale : 1,
      .query = Describe(attention.query),
      .key = Describe(attention.key),
      .value = Describe(attention.value),
      .output = Describe(attention.output),
      .mask = attention.mask ? Describe(*attention.mask) : AttentionOperand{}};
  work.Launch(plan.kernel, {plan.blocks, splits}, arguments);
  if (splits == 1) return;
  work.Launch(kJoinAttentionSplits,
              {CeilDiv(Numel(attention.output), kJoinAttentionSplits.threads)}, arguments);
}

}  // namespace pterun::cuda
