#include "kernels/engines/matrices.h"

#include "kernels/simd/kernels.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

int64_t RowOffset(const Tensor& tensor, int64_t matrix, int64_t row) {
  int64_t offset = row * tensor.strides[tensor.rank - 2];
  for (int axis = tensor.rank - 3; axis >= 0 && matrix > 0; --axis) {
    offset += matrix % tensor.sizes[axis] * tensor.strides[axis];
    matrix /= tensor.sizes[axis];
  }
  return offset;
}

int64_t CountRepeats(const Tensor& tensor) {
  int64_t repeats = 1;
  for (int axis = tensor.rank - 3; axis >= 0; --axis) {
    if (tensor.sizes[axis] <= 1) continue;
    if (tensor.strides[axis] != 0) break;
    repeats *= tensor.sizes[axis];
  }
  return repeats;
}

}  // namespace

Matrices::Matrices(const Tensor& tensor) : tensor(tensor) {
  if (tensor.rank < 2) RequireRank(tensor, 2, "an operand");
}

int64_t Matrices::Offset(int64_t matrix, int64_t row) const {
  return RowOffset(tensor, matrix, row);
}

int64_t Matrices::repeats() const {
  if (!quantization) return CountRepeats(tensor);
  return std::min({CountRepeats(tensor), CountRepeats(quantization->scales),
                   CountRepeats(quantization->zero_points)});
}

Matrices Matrices::Transposed() const {
  Tensor swapped = tensor;
  std::swap(swapped.sizes[tensor.rank - 2], swapped.sizes[tensor.rank - 1]);
  std::swap(swapped.strides[tensor.rank - 2], swapped.strides[tensor.rank - 1]);
  return Matrices(swapped);
}

simd::Rows<float> Matrices::RowsAt(int64_t matrix, int64_t first_row, int64_t count) const {
  return {Data<float>(tensor) + Offset(matrix, first_row), count, columns(), row_stride()};
}

void Matrices::CopyRows(float* to, int64_t stride, int64_t matrix, int64_t first_row, int64_t count,
                        float factor) const {
  const simd::AttentionKernels& kernels = *simd::Active().attention;
  if (has_float32_rows()) return kernels.copy(to, stride, RowsAt(matrix, first_row, count), factor);
  ConvertRows(to, stride, matrix, first_row, count);
  if (factor != 1) kernels.copy(to, stride, {to, count, columns(), stride}, factor);
}

void Matrices::ConvertRows(float* to, int64_t stride, int64_t matrix, int64_t first_row,
                           int64_t count) const {
  const simd::AttentionKernels& kernels = *simd::Active().attention;
  const int64_t offset = Offset(matrix, first_row);
  if (is_float32() && row_stride() == 1) {
    const float* const corner = Data<float>(tensor) + offset;
    return kernels.transpose(to, stride, {corner, columns(), count, column_stride()}, 1);
  }

  simd::QuantizedRows quantized{};
  if (quantization) {
    const auto& [scales, zero_points] = *quantization;
    quantized = {
        .values = {Data<int8_t>(tensor) + offset, count, columns(), row_stride()},
        .scales = Data<float>(scales) + RowOffset(scales, matrix, first_row),
        .scale_stride = scales.strides[scales.rank - 2],
        .zero_points = Data<int8_t>(zero_points) + RowOffset(zero_points, matrix, first_row),
        .zero_point_stride = zero_points.strides[zero_points.rank - 2]};
    if (column_stride() == 1) return kernels.dequantize(to, stride, quantized);
  }

  const Converter convert = FindConverter(PTERUN_FLOAT32, tensor.dtype);
  const std::byte* const first = ElementAt(tensor, offset);
  const int64_t row_bytes = row_stride() * ElementSize(tensor.dtype);
  const int64_t length = columns(), padded = RoundUp(length, simd::Active().lanes);
  for (int64_t row = 0; row < count; ++row, to += stride) {
    convert(to, 1, first + row * row_bytes, column_stride(), length);
    std::fill(to + length, to + padded, 0.0f);
    if (!quantization) continue;
    const float scale = quantized.scales[row * quantized.scale_stride];
    const float zero_point = quantized.zero_points[row * quantized.zero_point_stride];
    for (int64_t i = 0; i < length; ++i) to[i] = (to[i] - zero_point) * scale;
  }
}

}  // namespace pterun
