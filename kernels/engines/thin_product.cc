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
constexpr int kTiny = 4;

// With a fixed depth, the compiler takes vectors along the rows.
template <int kDepth>
void MultiplyByShortVector(float* __restrict c, const float* a, const float* b, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row, a += kDepth) {
    float sum = 0;
    for (int k = 0; k < kDepth; ++k) sum += a[k] * b[k];
    c[row] = sum;
  }
}

using ShortLoop = void (*)(float*, const float*, const float*, int64_t);
constexpr ShortLoop kShortLoops[kShortVector] = {
    OnWidestVectors<MultiplyByShortVector<1>>, OnWidestVectors<MultiplyByShortVector<2>>,
    OnWidestVectors<MultiplyByShortVector<3>>, OnWidestVectors<MultiplyByShortVector<4>>};

void MultiplyByShortVectors(float* c, const Tensor& a, const float* vectors) {
  const int64_t rows = a.sizes[1], depth = a.sizes[2];
  ForEachRun(a.sizes[0], rows, depth, [&](int64_t batch, int64_t begin, int64_t end) {
    kShortLoops[depth - 1](c + batch * rows + begin,
                           Data<float>(a) + batch * a.strides[0] + begin * depth,
                           vectors + batch * depth, end - begin);
  });
}

void DotWithVector(float* sums, const simd::Rows<float>& rows, const float* vector) {
  if (rows.length > 0 && rows.length <= kShortVector && rows.stride == rows.length) {
    return kShortLoops[rows.length - 1](sums, rows.data, vector, rows.count);
  }
  simd::Active().multiply_by_vectors({.a = rows.data,
                                      .a_stride = rows.stride,
                                      .a_batch_stride = 0,
                                      .b = vector,
                                      .b_stride = 0,
                                      .c = sums,
                                      .rows = rows.count,
                                      .depth = rows.length,
                                      .first = 0,
                                      .count = rows.count});
}

// Up to kBandRows rows by a few columns. The sums go a part at a time, which bounds their error.
void DotBand(float* c, const simd::Rows<float>& band, const float* turned, int64_t columns,
             bool has_few_rows) {
  constexpr int64_t kPartDepth = 4096;
  for (int64_t first = 0; first < band.length; first += kPartDepth) {
    const int64_t depth = std::min(kPartDepth, band.length - first);
    const simd::Rows<float> part{band.data + first, band.count, depth, band.stride};
    float sums[kMostColumns][kBandRows];
    for (int64_t column = 0; has_few_rows && column < columns; ++column) {
      DotWithVector(sums[column], part, turned + column * band.length + first);
    }
    if (!has_few_rows) {
      simd::Active().attention->dot({.queries = {turned + first, columns, depth, band.length},
                                     .keys = part,
                                     .scores = sums[0],
                                     .stride = kBandRows,
                                     .upcoming = {}});
    }
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t i = 0, at = column; i < band.count; ++i, at += columns) {
        c[at] = first == 0 ? sums[column][i] : c[at] + sums[column][i];
      }
    }
  }
}

}  // namespace

bool IsNarrow(int64_t depth, int64_t columns) {
  const int64_t lanes = simd::Active().lanes;
  // The depth must pay for the sums across lanes.
  return columns == 1 ||
         (columns > 1 && columns <= std::min(lanes / 4, kMostColumns) && depth >= 4 * lanes);
}

bool SuitsDotProducts(const Tensor& a, const Tensor& b) {
  // The rows must pay for turning B.
  return a.sizes[0] == 1 && IsNarrow(b.sizes[1], b.sizes[2]) &&
         a.sizes[1] >= (b.sizes[2] == 1 ? 4 : 8);
}

void MultiplyByDotProducts(Workspace& space, float* c, const Tensor& a, const Tensor& b,
                           const Epilogue& epilogue) {
  constexpr int64_t kBandProducts = 4096;
  const int64_t rows = a.sizes[1], depth = a.sizes[2], columns = b.sizes[2];
  const float* const turned = Data<float>(space.Read(b, PTERUN_FLOAT32, Dims{0, 2, 1}));
  if (space.is_planning()) return;
  const int64_t lanes = simd::Active().lanes;
  const bool is_direct = columns == 1 && depth <= kBandProducts;
  const int64_t height =
      is_direct ? RoundUp(kBandProducts / (depth + 1) + 1, kBandRows) : kBandRows;
  ParallelRanges(CeilDiv(rows, height), height * (depth + 1), [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * height; first < std::min(end * height, rows); first += height) {
      const int64_t count = std::min(height, rows - first);
      const simd::Rows<float> band{Data<float>(a) + first * a.strides[1], count, depth,
                                   a.strides[1]};
      float* const sums = c + first * columns;
      if (is_direct) {
        DotWithVector(sums, band, turned);
      } else {
        DotBand(sums, band, turned, columns, columns == 1 || rows < lanes / 2);
      }
      for (int64_t column = 0; (epilogue.factors || epilogue.bias) && column < columns; ++column) {
        const float factor = epilogue.factors ? epilogue.factors[column] : 1;
        const float bias = epilogue.bias ? epilogue.bias[column] : 0;
        const auto scale = [&](int64_t step) {
          for (int64_t i = 0; i < count; ++i) {
            sums[i * step + column] = sums[i * step + column] * factor + bias;
          }
        };
        if (columns == 1) {
          scale(1);  // On vectors.
        } else {
          scale(columns);
        }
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
  return b.dtype == PTERUN_FLOAT32 && a.sizes[2] > 0 &&
         std::max({a.sizes[1], a.sizes[2], b.sizes[2]}) <= kTiny;
}

template <int kDepth, int kColumns>
static void MultiplyTinyOf(float* c, const Tensor& a, const Tensor& b, int64_t begin, int64_t end) {
  const int64_t rows = a.sizes[1], row_stride = a.strides[1];
  const int64_t down = b.strides[1], across = b.strides[2];
  float* __restrict to = c + begin * rows * kColumns;
  for (int64_t batch = begin; batch < end; ++batch) {
    const float* left = Data<float>(a) + batch * a.strides[0];
    const float* const from = Data<float>(b) + batch * b.strides[0];
    std::array<float, kDepth * kColumns> right;
    for (int i = 0; i < kDepth * kColumns; ++i) {
      right[i] = from[i / kColumns * down + i % kColumns * across];
    }
    for (int64_t row = 0; row < rows; ++row, left += row_stride, to += kColumns) {
      for (int column = 0; column < kColumns; ++column) {
        float sum = 0;
        for (int k = 0; k < kDepth; ++k) sum += left[k] * right[k * kColumns + column];
        to[column] = sum;
      }
    }
  }
}

void MultiplyTiny(float* c, const Tensor& a, const Tensor& b) {
  static constexpr auto kLoops = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{MultiplyTinyOf<kIndex / kTiny + 1, kIndex % kTiny + 1>...};
  }(std::make_integer_sequence<int, kTiny * kTiny>());
  const int64_t rows = a.sizes[1], depth = a.sizes[2], columns = b.sizes[2];
  ParallelRanges(a.sizes[0], rows * depth * columns, [&](int64_t begin, int64_t end) {
    kLoops[(depth - 1) * kTiny + columns - 1](c, a, b, begin, end);
  });
}

}  // namespace pterun
