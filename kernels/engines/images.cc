#include "kernels/engines/images.h"

#include <cstring>

#include "kernels/simd/loops.h"

namespace pterun {
namespace {

// A size that is known at compile time makes each copy one move.
template <int64_t kBytes>
void CopyRun(std::byte* to, const std::byte* from, const int64_t* sources, int64_t count,
             int64_t any_bytes) {
  const int64_t bytes = kBytes ? kBytes : any_bytes;
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * bytes, from + sources[i] * bytes, bytes);
}

}  // namespace

ImageLayout::ImageLayout(const Tensor& tensor, int axes, std::optional<bool> is_channels_last)
    : order(Dims::Iota(tensor.rank)), channels(1) {
  const int channel_axis = tensor.rank - axes - 1;
  if (channel_axis != 0 && channel_axis != 1) {
    Fail("the input has shape ", Sizes(tensor), ", but must have ", axes + 1, " or ", axes + 2,
         " axes");
  }
  count = Product(Sizes(tensor).first(channel_axis + 1));
  if (!is_channels_last.value_or(tensor.strides[channel_axis] == 1)) return;
  std::rotate(order.begin() + channel_axis, order.begin() + channel_axis + 1, order.end());
  count = Product(Sizes(tensor).first(channel_axis));
  channels = tensor.sizes[channel_axis];
}

Dims WithLastSizes(const Tensor& tensor, DimSpan last) {
  Dims sizes = Sizes(tensor);
  std::ranges::copy(last, sizes.end() - last.size());
  return sizes;
}

PixelCopier::PixelCopier(Workspace& space, const Tensor& input, const Dims& sizes)
    : axes_(sizes.size()),
      layout_(input, axes_),
      from_(space.Read(input, input.dtype, layout_.order)),
      to_(space.Write(input.dtype, input.dtype, WithLastSizes(input, sizes), layout_.order)) {
  if (Numel(to_) == 0) return;
  if (Numel(input) == 0) Fail("shape ", Sizes(input), " has no pixel to copy");
  for (int axis = 0; axis < axes_; ++axis) sources_[axis] = space.Take<int64_t>(sizes[axis]);
}

int64_t PixelCopier::SourceOfLine(int64_t line) const {
  const DimSpan from = Sizes(from_).last(axes_), to = Sizes(to_).last(axes_);
  int64_t pixel = 0, stride = from.back();
  for (int axis = axes_ - 2; axis >= 0; --axis) {
    pixel += sources_[axis][line % to[axis]] * stride;
    line /= to[axis];
    stride *= from[axis];
  }
  return line * stride + pixel;
}

void PixelCopier::ShuffleLines(int64_t begin, int64_t end) const {
  constexpr int64_t kAtOnce = 128;
  const int64_t width = Sizes(to_).back(), old_width = Sizes(from_).back();
  const int64_t height = axes_ > 1 ? Sizes(to_).last(2)[0] : 1;
  for (int64_t first = begin; first < end; first += kAtOnce) {
    const int64_t count = std::min(kAtOnce, end - first);
    int64_t starts[kAtOnce];
    for (int64_t i = 0, y = first % height; axes_ > 1 && i < count; y = 0) {
      const int64_t* const rows = sources_[axes_ - 2];
      const int64_t plane = SourceOfLine(first + i) - rows[y] * old_width;
      for (; y < height && i < count; ++y) starts[i++] = plane + rows[y] * old_width;
    }
    for (int64_t i = 0; axes_ == 1 && i < count; ++i) starts[i] = (first + i) * old_width;
    simd::ActiveLoops().gather_rows(Data<float>(to_) + first * width,
                                    {Data<float>(from_), count, width, 0}, sources_[axes_ - 1],
                                    starts);
  }
}

void PixelCopier::Copy() const {
  constexpr int64_t kFewestAtOnce = 8, kShortLine = 64;
  const DimSpan to = Sizes(to_).last(axes_);
  const int64_t bytes = layout_.channels * ElementSize(to_.dtype), width = to.back();
  const auto copy = bytes == 1   ? CopyRun<1>
                    : bytes == 2 ? CopyRun<2>
                    : bytes == 4 ? CopyRun<4>
                    : bytes == 8 ? CopyRun<8>
                                 : CopyRun<0>;
  const int64_t lines = layout_.count * Product(to.first(axes_ - 1));
  if (bytes == sizeof(float) && to_.dtype == PTERUN_FLOAT32 && width <= kShortLine) {
    return ParallelRanges(lines, width,
                          [&](int64_t begin, int64_t end) { ShuffleLines(begin, end); });
  }
  // The middle of a padded line lies in the input as it does in the result.
  const int64_t* const columns = sources_[axes_ - 1];
  int64_t middle = width / 2, middle_end = middle + 1;
  while (middle > 0 && columns[middle - 1] + 1 == columns[middle]) --middle;
  while (middle_end < width && columns[middle_end - 1] + 1 == columns[middle_end]) ++middle_end;
  ForEachRun(lines, width, layout_.channels, [&](int64_t line, int64_t begin, int64_t end) {
    std::byte* const result = Data<std::byte>(to_) + line * width * bytes;
    const std::byte* const source = Data<std::byte>(from_) + SourceOfLine(line) * bytes;
    const int64_t first = std::max(begin, middle), last = std::min(end, middle_end);
    if (last - first >= kFewestAtOnce) {
      copy(result + begin * bytes, source, columns + begin, first - begin, bytes);
      std::memcpy(result + first * bytes, source + columns[first] * bytes, (last - first) * bytes);
      begin = last;
    }
    copy(result + begin * bytes, source, columns + begin, end - begin, bytes);
  });
}

}  // namespace pterun
