#include "runtime/backends/cuda/copy.h"

#include <cstring>

#include "runtime/backends/cuda/strided.h"
#include "runtime/toolkit/shapes.h"

namespace pterun::cuda {
namespace {

// A tile that is narrower than this would leave most of its threads idle.
constexpr int64_t kShortestTransposedAxis = 12;
// From this many elements on, a part that is transposed is worth a launch of its own.
constexpr int64_t kLargePart = 1 << 16;

// Returns whether the dtypes differ.
bool CheckConversion(const Tensor& to, const Tensor& from) {
  if (to.dtype == from.dtype) return false;
  if (IsComplex(to.dtype) || IsComplex(from.dtype)) {
    Unsupported("converting ", DTypeName(from.dtype), " to ", DTypeName(to.dtype), " on a GPU");
  }
  return true;
}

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
  const bool converts = CheckConversion(to, from);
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

Bits NumberAs(DType dtype, const Tensor& number) {
  Bits bits = 0;
  std::memcpy(&bits, number.data, BytesOf(number.dtype));
  return Trimmed(ConvertBits(bits, number.dtype, dtype), dtype);
}

void CopyBatch::Copy(const Tensor& to, const Tensor& from) {
  Strided<2> layout = StridedOver(to, from);
  if (layout.count == 0) return;
  if (layout.rank > kMaxPartAxes || (layout.count >= kLargePart && TransposedAxis(layout) > 0)) {
    return CopyTensor(stream_, to, from);
  }
  int32_t bytes = int32_t(ElementSize(to.dtype));
  if (!CheckConversion(to, from)) bytes = WidenToWords(layout, bytes, Address(to) | Address(from));
  Add({to.data, from.data, {}, to.dtype, from.dtype, bytes, 0, 0, {}}, layout);
}

void CopyBatch::Fill(const Tensor& to, const Tensor& number) {
  Strided<2> layout = StridedOver(to, to);
  if (layout.count == 0) return;
  if (layout.rank > kMaxPartAxes) {
    // Cuts it along its shortest axis, which is seldom needed.
    int shortest = -1;
    for (int axis = 0; axis < to.rank; ++axis) {
      if (to.sizes[axis] > 1 && (shortest < 0 || to.sizes[axis] < to.sizes[shortest])) {
        shortest = axis;
      }
    }
    for (int64_t i = 0; i < to.sizes[shortest]; ++i) Fill(Narrow(to, shortest, i, 1), number);
    return;
  }
  // A complex element's imaginary part stays zero.
  const int64_t size = ElementSize(to.dtype);
  Bits pattern = NumberAs(PartDType(to.dtype), number);
  for (int64_t filled = size; filled < 8; filled *= 2) pattern |= pattern << 8 * filled;
  const int32_t bytes = WidenToWords(layout, size, Address(to));
  Add({to.data, nullptr, {pattern, size < 16 ? pattern : 0}, to.dtype, to.dtype, bytes, 0, 0, {}},
      layout);
}

void CopyBatch::Add(CopiedPart part, const Strided<2>& layout) {
  if (waiting_.count == kMaxParts) Finish();
  part.first_block = blocks_;
  part.blocks = uint32_t(GridFor(kCopyParts, layout.count).x);
  part.layout = Shortened<kMaxPartAxes>(layout);
  blocks_ += part.blocks;
  waiting_.parts[waiting_.count++] = part;
}

void CopyBatch::Finish() {
  stream_.Launch(kCopyParts, {blocks_}, waiting_);
  waiting_.count = 0;
  blocks_ = 0;
}

}  // namespace pterun::cuda
