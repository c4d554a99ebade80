#include "kernels/engines/thin_product.h"

#include "kernels/core/widest_vectors.h"
#include "kernels/engines/images.h"
#include "kernels/simd/attention.h"
#include "kernels/simd/loops.h"
#include "runtime/support/parallel.h"

namespace pterun {
namespace {

constexpr int64_t kMostColumns = 4, kFewRows = 8;
constexpr int64_t kBandRows = 64;  // Whole vectors.
constexpr int64_t kShortVector = 4;

// With a fixed depth, the compiler takes vectors along the rows.
template <int kDepth>
void MultiplyByShortVector(float* __restrict c, const float* a, const float* b, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row, a += kDepth) {
    float sum = 0;
    for (int k = 0; k < kDepth; ++k) sum += a[k] * b[k];
    c[row] = sum;
  }
}

void MultiplyByShortVectors(float* c, const Tensor& a, const float* vectors) {
  using Loop = void (*)(float*, const float*, const float*, int64_t);
  static constexpr Loop kLoops[kShortVector] = {
      OnWidestVectors<MultiplyByShortVector<1>>, OnWidestVectors<MultiplyByShortVector<2>>,
      OnWidestVectors<MultiplyByShortVector<3>>, OnWidestVectors<MultiplyByShortVector<4>>};
  const int64_t rows = a.sizes[1], depth = a.sizes[2];
  ForEachRun(a.sizes[0], rows, depth, [&](int64_t batch, int64_t begin, int64_t end) {
    kLoops[depth - 1](c + batch * rows + begin,
                      Data<float>(a) + batch * a.strides[0] + begin * depth,
                      vectors + batch * depth, end - begin);
  });
}

}  // namespace

bool SuitsDotProducts(const Tensor& a, const Tensor& b) {
  const int64_t lanes = simd::Active().lanes;
  // The rows must pay for turning B, and the depth for the sums across lanes.
  return a.sizes[0] == 1 && b.sizes[2] > 0 && b.sizes[2] <= std::min(lanes / 4, kMostColumns) &&
         a.sizes[1] >= (b.sizes[2] == 1 ? 4 : 8) && a.sizes[2] >= (b.sizes[2] == 1 ? 5 : 4 * lanes);
}

void MultiplyByDotProducts(Workspace& space, float* c, const Tensor& a, const Tensor& b,
                           const Epilogue& epilogue) {
  const int64_t rows = a.sizes[1], depth = a.sizes[2], columns = b.sizes[2];
  const float* const turned = Data<float>(space.Read(b, PTERUN_FLOAT32, Dims{0, 2, 1}));
  if (space.is_planning()) return;
  ParallelRanges(CeilDiv(rows, kBandRows), kBandRows * depth, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * kBandRows; first < end * kBandRows; first += kBandRows) {
      const int64_t count = std::min(kBandRows, rows - first);
      float sums[kMostColumns][kBandRows];
      const float* const band = Data<float>(a) + first * a.strides[1];
      if (columns == 1 && depth < 4 * simd::Active().lanes) {
        simd::Active().multiply_by_vectors({.a = band,
                                            .a_stride = a.strides[1],
                                            .a_batch_stride = 0,
                                            .b = turned,
                                            .b_stride = 0,
                                            .c = sums[0],
                                            .rows = count,
                                            .depth = depth,
                                            .first = 0,
                                            .count = count});
      } else {
        simd::Active().attention->dot({.queries = {turned, columns, depth, depth},
                                       .keys = {band, count, depth, a.strides[1]},
                                       .scores = sums[0],
                                       .stride = kBandRows,
                                       .upcoming = {}});
      }
      for (int64_t column = 0; column < columns; ++column) {
        const float factor = epilogue.factors ? epilogue.factors[column] : 1;
        const float bias = epilogue.bias ? epilogue.bias[column] : 0;
        for (int64_t i = 0; i < count; ++i)
          c[(first + i) * columns + column] = sums[column][i] * factor + bias;
      }
      epilogue.Finish(c, first * columns, count * columns);
    }
  });
}

bool AreShallow(const Tensor& a, const Tensor& b) {
  return a.sizes[2] >= 1 && a.sizes[2] <= 3 && b.sizes[2] >= 256;
}

void MultiplyShallow(Workspace& space, float* c, const Tensor& a, const Tensor& b) {
  const int64_t rows = a.sizes[1], depth = a.sizes[2], columns = b.sizes[2];
  const float* const dense = Data<float>(space.Read(b, PTERUN_FLOAT32));
  if (space.is_planning()) return;
  const auto blend = simd::ActiveLoops().blend;
  ParallelRanges(a.sizes[0] * rows, columns, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t batch = row / rows;
      blend(c + row * columns, {dense + batch * depth * columns, columns, depth, columns},
            Data<float>(a) + batch * a.strides[0] + row % rows * a.strides[1]);
    }
  });
}

bool AreByVectors(const Tensor& a, const Tensor& b) {
  const int64_t rows = a.sizes[1], depth = a.sizes[2];
  const bool is_one_run = depth > 0 && a.strides[1] == depth && rows > kShortVector;
  return b.sizes[2] == 1 && (depth > kShortVector || is_one_run);
}

void MultiplyByVectors(Workspace& space, float* c, const Tensor& a, const Tensor& b) {
  const int64_t rows = a.sizes[1], depth = a.sizes[2];
  const float* const vectors = Data<float>(space.Read(b, PTERUN_FLOAT32));
  if (space.is_planning()) return;
  if (depth <= kShortVector) return MultiplyByShortVectors(c, a, vectors);
  ParallelRanges(a.sizes[0] * rows, depth / 2 + 4, [&](int64_t begin, int64_t end) {
    simd::Active().multiply_by_vectors({.a = Data<float>(a),
                                        .a_stride = a.strides[1],
                                        .a_batch_stride = a.strides[0],
                                        .b = vectors,
                                        .b_stride = depth,
                                        .c = c,
                                        .rows = rows,
                                        .depth = depth,
                                        .first = begin,
                                        .count = end - begin});
  });
}

bool AreSmall(const Tensor& a, const Tensor& b) {
  constexpr int64_t kSmallSide = 20, kMostRows = 128;
  return a.sizes[2] > 0 && std::max(a.sizes[2], b.sizes[2]) <= kSmallSide &&
         a.sizes[1] <= (a.sizes[0] > 1 ? kMostRows : kSmallSide);
}

bool HaveFewRows(const Tensor& a, const Tensor& b) {
  const int64_t rows = a.sizes[1], depth = a.sizes[2], lanes = simd::Active().lanes;
  return b.dtype == PTERUN_FLOAT32 && depth > 0 && rows <= kFewRows &&
         (b.strides[2] == 1 || (b.strides[1] == 1 && depth >= 2 * lanes));
}

void MultiplyFewRows(float* c, const Tensor& a, const Tensor& b) {
  // So many of B's rows at a time can be prefetched together.
  constexpr int64_t kBandDepth = 16, kStripColumns = 256, kCached = 1 << 12;
  const int64_t rows = a.sizes[1], depth = a.sizes[2], columns = b.sizes[2];
  const bool is_turned = b.strides[2] != 1 && columns > 1;
  const int64_t width = is_turned ? kBandRows : kStripColumns, strips = CeilDiv(columns, width);
  const int64_t band = depth * columns <= kCached ? depth : kBandDepth;
  const auto run = [&](int64_t batch, int64_t first, int64_t count) {
    const float* const left = Data<float>(a) + batch * a.strides[0];
    const float* const right = Data<float>(b) + batch * b.strides[0] + first * b.strides[2];
    float* const to = c + batch * rows * columns + first;
    if (is_turned) {
      float sums[kFewRows][kBandRows];
      simd::Active().attention->dot({.queries = {left, rows, depth, a.strides[1]},
                                     .keys = {right, count, depth, b.strides[2]},
                                     .scores = sums[0],
                                     .stride = kBandRows,
                                     .upcoming = {}});
      return simd::ActiveLoops().copy_rows(to, columns, {sums[0], rows, count, kBandRows});
    }
    for (int64_t k = 0; k < depth; k += band) {
      simd::ActiveLoops().multiply_few_rows({{.a = left + k,
                                              .a_stride = a.strides[1],
                                              .b = right + k * b.strides[1],
                                              .c = to,
                                              .c_stride = columns,
                                              .rows = rows,
                                              .columns = count,
                                              .depth = std::min(band, depth - k),
                                              .is_first = k == 0},
                                             b.strides[1]});
    }
  };
  ParallelRanges(a.sizes[0] * strips, depth * std::min(width, columns),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t task = begin, count; task < end; task += count) {
                     const int64_t first = task % strips * width;
                     count = is_turned ? 1 : std::min(end - task, strips - task % strips);
                     run(task / strips, first, std::min(count * width, columns - first));
                   }
                 });
}

bool AreTiny(const Tensor& a, const Tensor& b) {
  return b.dtype == PTERUN_FLOAT32 && std::max({a.sizes[1], a.sizes[2], b.sizes[2]}) <= 4;
}

void MultiplyTiny(float* c, const Tensor& a, const Tensor& b) {
  const int64_t rows = a.sizes[1], depth = a.sizes[2], columns = b.sizes[2];
  ParallelRanges(a.sizes[0], rows * depth * columns, [&](int64_t begin, int64_t end) {
    float* __restrict to = c + begin * rows * columns;
    for (int64_t batch = begin; batch < end; ++batch) {
      for (int64_t row = 0; row < rows; ++row) {
        const float* const left = Data<float>(a) + batch * a.strides[0] + row * a.strides[1];
        for (int64_t column = 0; column < columns; ++column) {
          const float* const right = Data<float>(b) + batch * b.strides[0] + column * b.strides[2];
          float sum = 0;
          for (int64_t k = 0; k < depth; ++k) sum += left[k] * right[k * b.strides[1]];
          *to++ = sum;
        }
      }
    }
  });
}

}  // namespace pterun
