#include "runtime/backends/cuda/copy.h"

#include "runtime/backends/cuda/device/copy.h"
#include "runtime/backends/cuda/strided.h"

namespace pterun::cuda {
namespace {

// A tile that is narrower than this would leave most of its threads idle.
constexpr int64_t kShortestTransposedAxis = 12;

// The axis along which `from` is dense, if that is another than the one along which `to` is, or 0.
int TransposedAxis(const Strided<2>& layout) {
  const auto is_dense = [&](int axis, int operand) {
    return layout.axes[axis].strides[operand] == 1 &&
           layout.axes[axis].size.value() >= kShortestTransposedAxis;
  };
  if (!is_dense(0, 0) || std::abs(layout.axes[0].strides[1]) <= 1) return 0;
  for (int axis = 1; axis < layout.rank; ++axis) {
    if (is_dense(axis, 1)) return axis;
  }
  return 0;
}

void Transpose(Stream& stream, const Tensor& to, const Tensor& from, const Strided<2>& layout,
               int read_axis) {
  // Its elements are only moved, so any dtype of their size will do.
  const auto real = [](DType dtype) { return dtype == PTERUN_COMPLEX64 ? PTERUN_INT64 : dtype; };
  const auto &read = layout.axes[read_axis], &written = layout.axes[0];
  Strided<2> others{};
  others.count = layout.count / read.size.value() / written.size.value();
  for (int axis = 1; axis < layout.rank; ++axis) {
    if (axis != read_axis) others.axes[others.rank++] = layout.axes[axis];
  }
  others.rank = std::max(others.rank, 1);
  const int64_t read_tiles = CeilDiv(read.size.value(), kTransposeTile);
  const int64_t written_tiles = CeilDiv(written.size.value(), kTransposeTile);
  const int64_t tiles = read_tiles * written_tiles * others.count;
  stream.Launch(kTranspose, GridFor(kTranspose, tiles * kTranspose.threads),
                {to.data, from.data, real(to.dtype), real(from.dtype), read, written,
                 Divisor(read_tiles), Divisor(written_tiles), tiles, others});
}

}  // namespace

void CopyTensor(Stream& stream, const Tensor& to, const Tensor& from) {
  Strided<2> layout = StridedOver(to, from);
  if (layout.count == 0) return;
  const bool converts = to.dtype != from.dtype;
  if (converts && (IsComplex(to.dtype) || IsComplex(from.dtype))) {
    Throw(PTERUN_ERROR_UNSUPPORTED, "the GPU cannot convert ", DTypeName(from.dtype), " to ",
          DTypeName(to.dtype));
  }
  const auto& inner = layout.axes[0];
  if (!converts && layout.rank == 1 && inner.strides[0] == 1 && inner.strides[1] == 1) {
    if (to.data != from.data) stream.CopyBytes(to.data, from.data, Bytes(to));
    return;
  }
  if (const int axis = TransposedAxis(layout); axis > 0 && to.dtype != PTERUN_COMPLEX128) {
    return Transpose(stream, to, from, layout, axis);
  }
  if (converts) {
    return stream.Launch(kConvert, GridFor(kConvert, layout.count),
                         {to.data, from.data, to.dtype, from.dtype, layout});
  }
  const int32_t bytes = WidenToWords(layout, ElementSize(to.dtype), Address(to) | Address(from));
  stream.Launch(kCopyWords, GridFor(kCopyWords, layout.count), {to.data, from.data, bytes, layout});
}

}  // namespace pterun::cuda
