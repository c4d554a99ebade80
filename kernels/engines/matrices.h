// A batch of matrices of any dtype and strides, whose rows are read as float32.
#pragma once

#include "kernels/engines/quantization.h"
#include "kernels/simd/attention.h"

namespace pterun {

// The last two axes are a matrix, and the others count as one. Offsets are in elements.
struct Matrices {
  explicit Matrices(const Tensor& tensor);

  int64_t count() const { return Product(Sizes(tensor).first(tensor.rank - 2)); }
  int64_t rows() const { return tensor.sizes[tensor.rank - 2]; }
  int64_t columns() const { return tensor.sizes[tensor.rank - 1]; }
  int64_t row_stride() const { return tensor.strides[tensor.rank - 2]; }
  int64_t column_stride() const { return tensor.strides[tensor.rank - 1]; }
  int64_t Offset(int64_t matrix, int64_t row) const;

  // The matrices come in runs of this many that are one in memory.
  int64_t repeats() const;
  Matrices Transposed() const;

  bool is_float32() const { return tensor.dtype == PTERUN_FLOAT32; }
  bool has_float32_rows() const { return is_float32() && column_stride() == 1; }
  // Where they lie, which needs has_float32_rows().
  simd::Rows<float> RowsAt(int64_t matrix, int64_t first_row, int64_t count) const;
  // Multiplies by `factor`, and pads each row with zeros up to whole vectors.
  void CopyRows(float* to, int64_t stride, int64_t matrix, int64_t first_row, int64_t count,
                float factor = 1) const;

  Tensor tensor;
  // For int8: a float32 scale and an int8 zero point for each row, as [..., rows, 1].
  std::optional<Quantization> quantization;

 private:
  void ConvertRows(float* to, int64_t stride, int64_t matrix, int64_t first_row,
                   int64_t count) const;
};

}  // namespace pterun
