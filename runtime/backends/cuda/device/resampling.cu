// Positions are computed in the precision that PyTorch uses. In a large image their rounding shows
// in the result, and with nearest sampling it decides which pixel is taken.

#include "runtime/backends/cuda/device/elements.cuh"
#include "runtime/backends/cuda/device/images.h"
#include "runtime/backends/cuda/device/threads.cuh"

namespace pterun::cuda {
namespace resampling {

// Rounds toward zero, into the range from 0 to `last`. NaN gives 0.
template <typename T>
__device__ __forceinline__ int64_t ToIndex(T position, int64_t last) {
  if (!(position > 0)) return 0;
  const int64_t index = position < T(0x1p62) ? int64_t(position) : last;
  return index < last ? index : last;
}

// The offsets of the two input pixels around an output pixel, and the second one's weight.
struct Neighbours {
  __device__ __forceinline__ Neighbours(const ResizeArguments& p, int axis, int64_t position) {
    const int64_t last = p.images.sizes[axis] - 1, stride = p.images.strides[axis];
    const float source = fmaf(p.steps[axis], float(position) + p.centre, -p.centre);
    const int64_t index = p.keeps_size[axis] ? position : ToIndex(source, last);
    first = index * stride;
    second = p.keeps_size[axis] || index == last ? first : first + stride;
    weight = p.keeps_size[axis] ? 0 : fminf(fmaxf(source - float(index), 0), 1);
  }

  __device__ __forceinline__ float Mix(float a, float b) const {
    return (1 - weight) * a + weight * b;
  }

  int64_t first;
  int64_t second;
  float weight;
};

// The run of input pixels under a filter that widens as an image shrinks.
class Filter {
 public:
  __device__ __forceinline__ Filter(const ResizeArguments& p, int axis, int64_t position)
      : is_cubic_(p.is_cubic) {
    const float width = p.keeps_size[axis] ? 1 : fmaxf(p.steps[axis], 1);
    const float radius = is_cubic_ ? 2 * width : width;
    centre_ = float((p.keeps_size[axis] ? 1 : p.steps[axis]) * (double(position) + 0.5));
    narrowing_ = 1 / width;
    first = p.keeps_size[axis] ? position : ToIndex(centre_ - radius + 0.5, p.images.sizes[axis]);
    end = p.keeps_size[axis] ? first + 1 : ToIndex(centre_ + radius + 0.5, p.images.sizes[axis]);
    float total = 0;
#pragma unroll 1
    for (int64_t i = first; i < end; ++i) total += Shape(i);
    share_ = total != 0 ? 1 / total : 1;
  }

  __device__ __forceinline__ float Weight(int64_t pixel) const { return Shape(pixel) * share_; }

  int64_t first;
  int64_t end;

 private:
  // The cubic is Keys' with a = -0.5, where PyTorch's other bicubic operators take -0.75.
  __device__ __forceinline__ float Shape(int64_t pixel) const {
    const float d = fabsf((float(pixel) - centre_ + 0.5f) * narrowing_);
    if (!is_cubic_) return fmaxf(1 - d, 0);
    if (d < 1) return (1.5f * d - 2.5f) * d * d + 1;
    return d < 2 ? -0.5f * (d - 1) * (d - 2) * (d - 2) : 0;
  }

  const bool is_cubic_;
  float centre_;
  float narrowing_;
  float share_;
};

// The taps of one point of a grid, along one axis.
template <typename T>
class Taps {
 public:
  static constexpr bool kIsCubic = sizeof(T) == sizeof(double);

  __device__ __forceinline__ Taps(const GridArguments& p, int64_t size, T coordinate)
      : p_(p), size_(size) {
    const bool aligns = p.aligns_corners;
    const T position = fma(coordinate + 1, T(size - aligns) / 2, aligns ? T(0) : T(-0.5));
    const T confined = kIsCubic ? position : Confine(position);
    count = kIsCubic ? 4 : p.interpolation == GridInterpolation::kNearest ? 1 : 2;
    left_ = count == 1 ? rint(confined) : floor(confined);
    fraction_ = confined - left_;
  }

  // -1 outside the image.
  __device__ __forceinline__ int64_t Pixel(int tap) const {
    const T position = kIsCubic ? Confine(left_ + T(tap - 1)) : left_ + T(tap);
    return position >= 0 && ToIndex(position, size_) < size_ ? int64_t(position) : -1;
  }

  __device__ __forceinline__ T Weight(int tap) const {
    if (!kIsCubic) return count == 1 ? 1 : tap == 0 ? 1 - fraction_ : fraction_;
    // Keys' kernel, at distances below 1 and from 1 to 2.
    const T a = -0.75, d = fabs(fraction_ - T(tap - 1));
    if (tap == 1 || tap == 2) return ((a + 2) * d - (a + 3)) * d * d + 1;
    return a * (d - 1) * (d - 2) * (d - 2);
  }

  int count;

 private:
  __device__ __forceinline__ T Confine(T position) const {
    if (p_.border == GridBorder::kZeros) return position;
    if (p_.border == GridBorder::kReflect && size_ > 1) {
      const T edge = p_.aligns_corners ? T(0) : T(-0.5), period = 2 * T(size_ - p_.aligns_corners);
      const T phase = fmod(fabs(position - edge), period);
      position = (period - phase < phase ? period - phase : phase) + edge;
    }
    return !(position > 0) ? T(0) : position < T(size_ - 1) ? position : T(size_ - 1);
  }

  const GridArguments& p_;
  const int64_t size_;
  T left_;
  T fraction_;
};

template <typename T>
__device__ __forceinline__ void Sample(const GridArguments& p) {
  const ImagePair& images = p.images;
  for (int64_t i = ThreadInGrid(); i < images.pixels.count; i += ThreadsInGrid()) {
    const auto at = images.pixels.Locate(i);
    const float* const plane = static_cast<const float*>(images.from) + at.of[0];
    const Taps<T> columns(p, images.sizes[1], p.points[at.of[1]]);
    const Taps<T> rows(p, images.sizes[0], p.points[at.of[1] + 1]);
    // A point that is not finite has NaN for weights, which shows even outside the image.
    T sum = rows.Weight(0) * columns.Weight(0) * 0;
#pragma unroll 1
    for (int row = 0; row < rows.count; ++row) {
      const int64_t y = rows.Pixel(row);
#pragma unroll 1
      for (int column = 0; y >= 0 && column < columns.count; ++column) {
        const int64_t x = columns.Pixel(column);
        if (x < 0) continue;
        sum += rows.Weight(row) * columns.Weight(column) *
               plane[y * images.strides[0] + x * images.strides[1]];
      }
    }
    static_cast<float*>(images.to)[i] = float(sum);
  }
}

}  // namespace resampling

PTERUN_KERNEL(ResizeNearest) {
  const ImagePair& images = p.images;
  for (int64_t i = ThreadInGrid(); i < images.pixels.count; i += ThreadsInGrid()) {
    const auto at = images.pixels.Locate(i);
    const int64_t y = resampling::ToIndex(p.steps[0] * float(at.of[1]), images.sizes[0] - 1);
    const int64_t x = resampling::ToIndex(p.steps[1] * float(at.of[2]), images.sizes[1] - 1);
    const int64_t source = at.of[0] + y * images.strides[0] + x * images.strides[1];
    const int bytes = BytesOf(images.dtype);
    StoreBits(images.to, bytes, i, LoadBits(images.from, bytes, source));
  }
}

PTERUN_KERNEL(ResizeBilinear) {
  for (int64_t i = ThreadInGrid(); i < p.images.pixels.count; i += ThreadsInGrid()) {
    const auto at = p.images.pixels.Locate(i);
    const resampling::Neighbours y(p, 0, at.of[1]), x(p, 1, at.of[2]);
    const float* const plane = static_cast<const float*>(p.images.from) + at.of[0];
    static_cast<float*>(p.images.to)[i] =
        y.Mix(x.Mix(plane[y.first + x.first], plane[y.first + x.second]),
              x.Mix(plane[y.second + x.first], plane[y.second + x.second]));
  }
}

PTERUN_KERNEL(ResizeAntialiased) {
  const ImagePair& images = p.images;
  for (int64_t i = ThreadInGrid(); i < images.pixels.count; i += ThreadsInGrid()) {
    const auto at = images.pixels.Locate(i);
    const resampling::Filter rows(p, 0, at.of[1]), columns(p, 1, at.of[2]);
    const float* const plane = static_cast<const float*>(images.from) + at.of[0];
    float sum = 0;
#pragma unroll 1
    for (int64_t y = rows.first; y < rows.end; ++y) {
      float line = 0;
#pragma unroll 1
      for (int64_t x = columns.first; x < columns.end; ++x) {
        line += columns.Weight(x) * plane[y * images.strides[0] + x * images.strides[1]];
      }
      sum += rows.Weight(y) * line;
    }
    static_cast<float*>(images.to)[i] = sum;
  }
}

PTERUN_KERNEL(SampleGrid) { resampling::Sample<float>(p); }

PTERUN_KERNEL(SampleGridInDouble) { resampling::Sample<double>(p); }

}  // namespace pterun::cuda
