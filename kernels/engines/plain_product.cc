#include "kernels/engines/plain_product.h"

#include "kernels/simd/loops.h"
#include "runtime/support/parallel.h"

namespace pterun {
namespace {

// B is row-major.
template <typename T>
void MultiplyComplex(const Tensor& c, const Tensor& a, const Tensor& b) {
  constexpr int64_t kStrip = 256;
  const int64_t rows = a.sizes[1], depth = a.sizes[2], columns = b.sizes[2];
  const int64_t all_rows = a.sizes[0] * rows;
  const auto multiply = [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t row = index % all_rows, batch = row / rows, first = index / all_rows * kStrip;
      const int64_t count = std::min(kStrip, columns - first);
      T* __restrict sums = Data<T>(c) + row * columns + first;
      std::fill_n(sums, count, T{});
      for (int64_t k = 0; k < depth; ++k) {
        const T factor = Data<T>(a)[batch * a.strides[0] + (row - batch * rows) * a.strides[1] + k];
        const T* terms = Data<T>(b) + (batch * depth + k) * columns + first;
        for (int64_t i = 0; i < count; ++i) sums[i] += Times(factor, terms[i]);
      }
    }
  };
  ParallelRanges(all_rows * CeilDiv(columns, kStrip), depth * std::min(kStrip, columns), multiply);
}

// A task takes a band of rows by a strip of columns. It copies a part of the strip at a time, which
// stays in the L1 cache while the band's rows go by.
template <typename T>
void MultiplyInStrips(const Tensor& c, const Tensor& a, const Tensor& b,
                      void (*multiply)(const simd::StripProduct<T>&)) {
  constexpr int64_t kBandRows = 192, kPartElements = 3072;
  const int64_t rows = a.sizes[1], depth = a.sizes[2], columns = b.sizes[2];
  const int64_t width = simd::ActiveLoops().strip_width, longest = kPartElements / width;
  const int64_t strips = CeilDiv(columns, width), bands = CeilDiv(rows, kBandRows);
  const auto run = [&](int64_t batch, int64_t first_row, int64_t first_column) {
    alignas(64) T part[kPartElements];
    const int64_t count = std::min(width, columns - first_column), step = b.strides[2];
    for (int64_t first = 0; first < depth; first += longest) {
      const int64_t length = std::min(longest, depth - first);
      if (count < width) std::fill_n(part, length * width, T());
      for (int64_t k = 0; k < length; ++k) {
        const T* from =
            Data<T>(b) + batch * b.strides[0] + (first + k) * b.strides[1] + first_column * step;
        for (int64_t i = 0; i < count; ++i) part[k * width + i] = from[i * step];
      }
      multiply({.a = Data<T>(a) + batch * a.strides[0] + first_row * a.strides[1] + first,
                .a_stride = a.strides[1],
                .b = part,
                .c = Data<T>(c) + (batch * rows + first_row) * columns + first_column,
                .c_stride = columns,
                .rows = std::min(kBandRows, rows - first_row),
                .columns = count,
                .depth = length,
                .is_first = first == 0});
    }
  };
  ParallelRanges(a.sizes[0] * bands * strips, std::min(rows, kBandRows) * depth,
                 [&](int64_t begin, int64_t end) {
                   for (int64_t task = begin; task < end; ++task) {
                     run(task / strips / bands, task / strips % bands * kBandRows,
                         task % strips * width);
                   }
                 });
}

}  // namespace

Tensor ReadPlainOperand(Workspace& space, const Tensor& b, DType working) {
  return space.Read(b, working, IsComplex(working) ? Dims() : MemoryOrder(b));
}

void MultiplyPlain(const Tensor& c, const Tensor& a, const Tensor& b) {
  if (a.sizes[2] == 0) return FillWithZeros(c);
  const simd::Loops& loops = simd::ActiveLoops();
  switch (c.dtype) {
    case PTERUN_FLOAT64: return MultiplyInStrips(c, a, b, loops.multiply_float64);
    case PTERUN_INT64: return MultiplyInStrips(c, a, b, loops.multiply_int64);
    case PTERUN_COMPLEX64: return MultiplyComplex<Complex64>(c, a, b);
    default: return MultiplyComplex<Complex128>(c, a, b);
  }
}

}  // namespace pterun
