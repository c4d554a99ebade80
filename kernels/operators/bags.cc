// Sums, means and maxima of bags of a table's rows.

#include "kernels/core/operator.h"
#include "kernels/engines/selection.h"
#include "kernels/simd/loops.h"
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

// Rows of the table, which keeps its dtype so that only those that are used are read.
template <typename T>
struct Rows {
  static constexpr int64_t kMost = 64;

  const std::byte* starts[kMost];
  T weights[kMost];
  int64_t count = 0;
};

// With `is_first`, the result holds zeros that no maximum may take.
template <typename T>
void AddRows(T* result, const Bags& bags, const Rows<T>& rows, bool is_first) {
  constexpr int64_t kChunk = 256;
  const Tensor& table = bags.table;
  const int64_t width = table.sizes[1], step = table.strides[1];
  if constexpr (std::same_as<T, float>) {
    if (table.dtype == PTERUN_FLOAT32 && step == 1 && bags.mode != kMax) {
      const float* starts[Rows<T>::kMost];
      for (int64_t i = 0; i < rows.count; ++i)
        starts[i] = reinterpret_cast<const float*>(rows.starts[i]);
      return simd::ActiveLoops().add_rows(result, starts, rows.weights, rows.count, width);
    }
  }
  const Converter load = FindConverter(kDTypeOf<T>, table.dtype);
  for (int64_t i = 0; i < rows.count; ++i) {
    for (int64_t first = 0; first < width; first += kChunk) {
      T row[kChunk], *const to = result + first;
      const int64_t count = std::min(kChunk, width - first);
      load(row, 1, rows.starts[i] + first * step * ElementSize(table.dtype), step, count);
      if (bags.mode == kMax && (i > 0 || !is_first)) {
        for (int64_t c = 0; c < count; ++c) to[c] = row[c] > to[c] ? row[c] : to[c];
      } else {
        for (int64_t c = 0; c < count; ++c) to[c] += rows.weights[i] * row[c];
      }
    }
  }
}

template <typename T>
void ReduceBag(T* result, const Bags& bags, int64_t bag) {
  const Tensor& table = bags.table;
  const int64_t width = table.sizes[1], row_bytes = table.strides[0] * ElementSize(table.dtype);
  const int64_t begin = bags.starts[bag];
  const int64_t end = bag + 1 < bags.start_count ? bags.starts[bag + 1] : bags.index_count;
  if (begin < 0 || begin > end || end > bags.index_count) {
    Fail("a bag cannot be indices ", begin, " to ", end, " of ", bags.index_count);
  }
  std::fill_n(result, width, T());
  int64_t taken = 0;
  for (int64_t i = begin; i < end;) {
    Rows<T> rows;
    for (; i < end && rows.count < Rows<T>::kMost; ++i) {
      const int64_t index = bags.indices[i];
      if (index < 0 || index >= table.sizes[0]) {
        Fail("index ", index, " is out of range for axis 0 of shape ", Sizes(table));
      }
      if (index == bags.skipped_index) continue;
      rows.starts[rows.count] = Data<std::byte>(table) + index * row_bytes;
      rows.weights[rows.count++] = bags.weights ? static_cast<const T*>(bags.weights)[i] : 1;
    }
    AddRows(result, bags, rows, taken == 0);
    taken += rows.count;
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
