#include "kernels/engines/chunk_reader.h"

#include <bit>

#include "kernels/core/widest_vectors.h"
#include "runtime/support/short_rows.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

template <typename Element>
void CopyBlocks(std::byte* buffer, const Tensor& input, const StridedLoop& loop, int64_t begin,
                int64_t end) {
  loop.WalkBlocks(begin, end, [&](const StridedLoop::Offsets& at, int64_t length, int64_t rows) {
    OnWidestVectors<CopyShortRows<Element, 64 / sizeof(Element)>>(
        reinterpret_cast<Element*>(buffer) + (at[0] - begin), Data<Element>(input) + at[1],
        ShortRows{rows, length, length, loop.column_steps()[1], loop.steps()[1] == 0});
  });
}

}  // namespace

bool ChunkReader::Open(const Tensor& input, const Tensor& output) {
  input_ = &input;
  const int added = output.rank - input.rank;
  bool lies_alike = Numel(input) == Numel(output);
  for (int axis = 0; lies_alike && axis < input.rank; ++axis) {
    lies_alike = input.sizes[axis] == 1 || input.strides[axis] == output.strides[added + axis];
  }
  if (lies_alike) return true;
  const Tensor broadcast = Broadcast(input, Sizes(output));
  loop_.emplace({&output, &broadcast});
  period_ = loop_->PeriodOf(1);
  const int64_t chunk = kChunkBytes / ElementSize(input.dtype);
  if (period_ > chunk || loop_->count() < 4 * chunk) period_ = 0;
  return false;
}

// A number for each channel is laid out once, and every chunk is a part of that.
void* ChunkReader::Gather(int64_t begin, int64_t end, Buffer& buffer) const {
  if (period_ == 0) return Copy(begin, end, buffer.bytes);
  const int64_t size = ElementSize(input_->dtype);
  if (!buffer.holds_period) Copy(0, period_ + kChunkBytes / size, buffer.bytes);
  buffer.holds_period = true;
  return buffer.bytes + begin % period_ * size;
}

void* ChunkReader::Copy(int64_t begin, int64_t end, std::byte* to) const {
  const int64_t size = ElementSize(input_->dtype), step = loop_->steps()[1];
  if ((step == 0 || step == 1) && size <= 8 && loop_->HasRowsUpTo(kLongestShortRow / size)) {
    constexpr std::array kBySize{CopyBlocks<uint8_t>, CopyBlocks<uint16_t>, CopyBlocks<uint32_t>,
                                 CopyBlocks<std::array<uint32_t, 2>>};
    kBySize[std::countr_zero(uint64_t(size))](to, *input_, *loop_, begin, end);
    return to;
  }
  const Converter copy = FindConverter(input_->dtype, input_->dtype);
  if (loop_->HasShortRows()) {
    loop_->WalkColumns(begin, end,
                       [&](int64_t first, const StridedLoop::Offsets& at, int64_t count) {
                         copy(to + (first - begin) * size, loop_->row_length(),
                              ElementAt(*input_, at[1]), loop_->column_steps()[1], count);
                       });
    return to;
  }
  void* result = to;
  loop_->Walk(begin, end, [&](const StridedLoop::Offsets& at, int64_t length) {
    std::byte* const from = Data<std::byte>(*input_) + at[1] * size;
    if (step != 1) {
      copy(to, 1, from, step, length);
    } else if (length == end - begin) {
      result = from;
    } else {
      std::memcpy(to, from, length * size);
    }
    to += length * size;
  });
  return result;
}

}  // namespace pterun
