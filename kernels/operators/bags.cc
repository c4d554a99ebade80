// Sums, means and maxima of bags of a table's rows.

#include "kernels/core/operator.h"
#include "kernels/engines/selection.h"
#include "runtime/support/parallel.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

enum Mode { kSum, kMean, kMax };

struct Bags {
  Tensor table;
  const int64_t* indices;
  int64_t index_count;
  const int64_t* starts;
  int64_t start_count;
  const void* weights;  // May be null.
  int64_t mode;
  int64_t skipped_index;
};

// The table keeps its dtype, so that only the rows that are used are read.
template <typename T>
void ReduceBag(T* __restrict result, const Bags& bags, int64_t bag) {
  constexpr int64_t kChunk = 256, kRowsAhead = 8, kBytesAhead = 512;
  const Tensor& table = bags.table;
  const int64_t width = table.sizes[1], size = ElementSize(table.dtype), begin = bags.starts[bag];
  const int64_t end = bag + 1 < bags.start_count ? bags.starts[bag + 1] : bags.index_count;
  if (begin < 0 || begin > end || end > bags.index_count) {
    Fail("a bag cannot be indices ", begin, " to ", end, " of ", bags.index_count);
  }
  const bool is_direct = table.dtype == kDTypeOf<T> && table.strides[1] == 1;
  const Converter load = FindConverter(kDTypeOf<T>, table.dtype);
  std::fill_n(result, width, T());
  int64_t taken = 0;
  for (int64_t i = begin; i < end; ++i) {
    const int64_t index = bags.indices[i];
    if (index < 0 || index >= table.sizes[0]) {
      Fail("index ", index, " is out of range for axis 0 of shape ", Sizes(table));
    }
    if (i + kRowsAhead < bags.index_count) {
      const uintptr_t later =
          uintptr_t(table.data) + bags.indices[i + kRowsAhead] * table.strides[0] * size;
      for (int64_t at = 0; at < std::min(width * size, kBytesAhead); at += 64) {
        __builtin_prefetch(reinterpret_cast<const void*>(later + at));
      }
    }
    if (index == bags.skipped_index) continue;
    const T weight = bags.weights ? static_cast<const T*>(bags.weights)[i] : 1;
    for (int64_t first = 0; first < width; first += kChunk) {
      T chunk[kChunk], *const to = result + first;
      const int64_t count = std::min(kChunk, width - first);
      const std::byte* from =
          Data<std::byte>(table) + (index * table.strides[0] + first * table.strides[1]) * size;
      if (!is_direct) load(chunk, 1, from, table.strides[1], count);
      const T* const row = is_direct ? reinterpret_cast<const T*>(from) : chunk;
      if (bags.mode == kMax && taken > 0) {
        for (int64_t c = 0; c < count; ++c) to[c] = row[c] > to[c] ? row[c] : to[c];
      } else {
        for (int64_t c = 0; c < count; ++c) to[c] += weight * row[c];
      }
    }
    ++taken;
  }
  for (int64_t c = 0; bags.mode == kMean && taken > 0 && c < width; ++c) result[c] /= T(taken);
}

// (table, indices, each bag's start, _, mode, _, weights?, whether the last start is an end,
//  an index to skip) -> (bags, three tensors for the gradient)
void EmbeddingBag(Workspace& space) {
  const Call& call = space.call;
  const Tensor &table = call[0].tensor(), &indices = IndexTensor(call[1]),
               &starts = IndexTensor(call[2]);
  const DType working = FloatWorkingType(table);
  RequireRank(table, 2, "the table");
  RequireRank(indices, 1, "the tensor of indices");
  RequireRank(starts, 1, "the tensor of offsets");
  const Bags bags{
      .table = table,
      .indices = Data<int64_t>(space.Read(indices, PTERUN_INT64)),
      .index_count = indices.sizes[0],
      .starts = Data<int64_t>(space.Read(starts, PTERUN_INT64)),
      .start_count = starts.sizes[0],
      .weights = space.ReadOptional(call[6], working, Sizes(indices), "the tensor of weights"),
      .mode = call[4].integer(),
      .skipped_index = call[8].integer()};
  if (bags.mode < kSum || bags.mode > kMax || (bags.mode != kSum && !call[6].is_none())) {
    Fail("the mode is ", bags.mode, ", but must be 0, 1 or 2, and 0 with weights");
  }
  const int64_t count = bags.start_count - call[7].boolean(), width = table.sizes[1];
  const Tensor output = space.Write(table.dtype, working, Dims{count, width});
  for (size_t i = 1; space.is_planning() && i < call.output_count(); ++i) {
    if (call.IsUsed(i)) Unsupported("an output that only the gradient needs");
    call.SetOutput(Dims{0}, {}, i);
  }
  if (space.is_planning() || count == 0) return;
  WithFloatType(working, [&]<typename T>(T) {
    ParallelRanges(count, (bags.index_count / count + 1) * width, [&](int64_t begin, int64_t end) {
      for (int64_t bag = begin; bag < end; ++bag)
        ReduceBag(Data<T>(output) + bag * width, bags, bag);
    });
  });
}

constexpr Definition kOperators[] = {
    Declare<EmbeddingBag>("aten::_embedding_bag.out"),
    Declare<EmbeddingBag>("aten::_embedding_bag_forward_only.out"),
};

}  // namespace

OperatorFamily bags_operators() { return kOperators; }

}  // namespace pterun
