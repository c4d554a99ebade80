// Sampling images and volumes at given points.
//
// Positions are computed in the precision that PyTorch uses. In a large image their rounding shows
// in the result, and with nearest sampling it decides which pixel is taken.

#include <cmath>

#include "kernels/core/operator.h"
#include "kernels/engines/images.h"
#include "kernels/simd/loops.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

enum Interpolation { kBilinear, kNearest, kBicubic };
enum Border { kZeros, kReplicate, kReflect };

constexpr int64_t kMostPixels = 1 << 24;  // For the vector loops.

// One axis of an image that a grid samples.
template <typename T>
struct SampledAxis {
  int64_t size;
  Interpolation interpolation;
  Border border;
  bool aligns_corners;

  struct Taps {
    int count;
    int64_t pixels[4];  // -1 outside the image.
    T weights[4];
  };

  // The image spans the coordinates from -1 to 1.
  Taps TapsAt(T coordinate) const {
    T position = aligns_corners ? (coordinate + 1) * (T(size - 1) / 2)
                                : std::fma(coordinate + 1, T(size) / 2, T(-0.5));
    if (interpolation != kBicubic) position = Confine(position);
    if (interpolation == kNearest) return {1, {Pixel(std::nearbyint(position))}, {1}};
    const T left = std::floor(position), t = position - left;
    if (interpolation == kBilinear) return {2, {Pixel(left), Pixel(left + 1)}, {1 - t, t}};
    Taps taps{4, {}, {FarCubic(t + 1), NearCubic(t), NearCubic(1 - t), FarCubic(2 - t)}};
    for (int i = 0; i < 4; ++i) taps.pixels[i] = Pixel(Confine(left + T(i - 1)));
    return taps;
  }

 private:
  // Keys' cubic kernel, at distances below 1 and from 1 to 2.
  static constexpr T kA = -0.75;
  static T NearCubic(T d) { return ((kA + 2) * d - (kA + 3)) * d * d + 1; }
  static T FarCubic(T d) { return kA * (d - 1) * (d - 2) * (d - 2); }

  int64_t Pixel(T position) const {
    return position >= 0 && double(position) < double(size) ? int64_t(position) : -1;
  }

  T Confine(T position) const {
    if (border == kZeros) return position;
    if (border == kReflect && size > 1) {
      const T edge = aligns_corners ? 0 : T(-0.5), period = 2 * T(size - aligns_corners);
      const T phase = std::fmod(std::abs(position - edge), period);
      position = std::min(phase, period - phase) + edge;
    }
    return position > 0 ? std::min(position, T(size - 1)) : 0;
  }
};

template <typename T, int kAxes>
void SampleGrid(const Tensor& to, const Tensor& from, const T* points, Interpolation interpolation,
                Border border, bool aligns_corners) {
  using Axis = SampledAxis<T>;
  const Axis z{kAxes == 3 ? from.sizes[2] : 1, interpolation, border, aligns_corners};
  const Axis y{from.sizes[kAxes], interpolation, border, aligns_corners};
  const Axis x{from.sizes[kAxes + 1], interpolation, border, aligns_corners};
  const int64_t channels = from.sizes[1], per_image = Product(Sizes(to).last(kAxes));
  ForEachRun(to.sizes[0], per_image, 16 + 4 * channels, [&](int64_t n, int64_t begin, int64_t end) {
    const T* image = Data<T>(from) + n * z.size * y.size * x.size * channels;
    if constexpr (std::same_as<T, float> && kAxes == 2) {
      const auto sample = interpolation == kBicubic ? simd::ActiveLoops().sample_bicubically
                                                    : simd::ActiveLoops().sample_bilinearly;
      if (sample && y.size * x.size <= kMostPixels) {
        const int64_t first = n * per_image + begin;
        return sample({Data<T>(to) + first * channels, points + 2 * first, end - begin, image,
                       y.size, x.size, channels, aligns_corners, border != kZeros,
                       border == kReflect, interpolation == kNearest});
      }
    }
    for (int64_t point = n * per_image + begin; point < n * per_image + end; ++point) {
      const T* const at = points + kAxes * point;
      const auto columns = x.TapsAt(at[0]), rows = y.TapsAt(at[1]);
      const auto planes = kAxes == 3 ? z.TapsAt(at[kAxes - 1]) : typename Axis::Taps{1, {0}, {1}};
      T* __restrict sums = Data<T>(to) + point * channels;
      // A point that is not finite has NaN for weights, which in an image shows even outside it.
      std::fill_n(sums, channels, kAxes == 2 ? rows.weights[0] * columns.weights[0] * 0 : 0);
      for (int k = 0; k < planes.count; ++k) {
        for (int i = 0; i < rows.count; ++i) {
          for (int j = 0; j < columns.count; ++j) {
            if ((planes.pixels[k] | rows.pixels[i] | columns.pixels[j]) < 0) continue;
            const int64_t line = planes.pixels[k] * y.size + rows.pixels[i];
            const T* pixel = image + (line * x.size + columns.pixels[j]) * channels;
            const T weight = rows.weights[i] * columns.weights[j] * planes.weights[k];
            for (int64_t c = 0; c < channels; ++c) sums[c] += weight * pixel[c];
          }
        }
      }
    }
  });
}

// (input, points [N, ..., axes] from x on, interpolation, border, whether corners align)
template <int kAxes>
void GridSample(Workspace& space) {
  const Call& call = space.call;
  const Tensor &input = call[0].tensor(), &grid = call[1].tensor();
  DType working = FloatWorkingType(input);
  RequireRank(input, kAxes + 2, "the input");
  RequireRank(grid, kAxes + 2, "the grid");
  Dims grid_sizes = WithLastSizes(grid, Dims{kAxes});
  grid_sizes[0] = input.sizes[0];
  RequireShape(grid, grid_sizes, "the grid");
  const int64_t interpolation = call[2].integer(), border = call[3].integer();
  if (interpolation < kBilinear || interpolation > kBicubic || border < kZeros ||
      border > kReflect) {
    Fail("the modes are ", interpolation, " and ", border, ", but each must be 0, 1 or 2");
  }
  // Cubic weights have both signs, and in float32 their sum loses digits at an edge in the image.
  const bool widens_by_itself = kAxes == 2 && grid.dtype != PTERUN_FLOAT64 &&
                                CheckedProduct(Sizes(input).last(2)) <= kMostPixels;
  if (interpolation == kBicubic && !widens_by_itself) working = PTERUN_FLOAT64;
  const Dims order = ChannelsLast(input.rank),
             sizes = WithLastSizes(input, Sizes(grid).subspan(1, kAxes));
  const Tensor from = space.Read(input, working, order), points = space.Read(grid, working);
  const Tensor to = space.Write(input.dtype, working, sizes, order);
  if (space.is_planning() || Numel(to) == 0) return;
  if (Numel(from) == 0) Fail("shape ", Sizes(input), " has no pixel to sample");
  WithFloatType(working, [&]<typename T>(T) {
    SampleGrid<T, kAxes>(to, from, Data<T>(points), Interpolation(interpolation), Border(border),
                         call[4].boolean());
  });
}

constexpr Definition kOperators[] = {
    Declare<GridSample<2>>("aten::grid_sampler_2d.out"),
    Declare<GridSample<3>>("aten::grid_sampler_3d.out"),
};

}  // namespace

OperatorFamily grid_sampling_operators() { return kOperators; }

}  // namespace pterun
