// Resizing images, and sampling them at given points.
//
// Positions are computed in the precision that PyTorch uses. In a large image their rounding shows
// in the result, and with nearest sampling it decides which pixel is taken.

#include <cmath>

#include "kernels/core/operator.h"
#include "kernels/engines/images.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// Rounds toward zero, into the range from 0 to `last`. NaN gives 0.
int64_t ToIndex(double position, int64_t last) {
  return position > 0 ? int64_t(std::min(position, double(last))) : 0;
}

struct ResizedAxis {
  int64_t input;
  int64_t output;
  double factor;  // Not positive if the sizes alone decide.
  bool aligns_corners;

  // Input pixels for each output pixel.
  template <typename T>
  T Step() const {
    if (aligns_corners) return output > 1 ? T(input - 1) / T(output - 1) : 0;
    return factor > 0 ? T(1 / factor) : T(input) / T(output);
  }
};

struct Resize {
  // At least one of `sizes` and the factors must be given.
  Resize(const Tensor& input, const Argument& sizes, std::array<double, 2> factors,
         bool aligns_corners)
      : input(input) {
    RequireRank(input, 4, "the input");
    for (int i = 0; i < 2; ++i) {
      const int64_t size = input.sizes[2 + i];
      axes[i] = {
          size,
          sizes.is_none() ? ToIndex(double(size) * factors[i], kMaxBytes + 1) : sizes[i].integer(),
          factors[i], aligns_corners};
    }
    if (std::min({axes[0].input, axes[1].input, axes[0].output, axes[1].output}) < 1) {
      Fail("cannot resize shape ", Sizes(input), " to ", output_sizes());
    }
  }

  Dims output_sizes() const { return {axes[0].output, axes[1].output}; }

  const Tensor& input;
  ResizedAxis axes[2];
};

std::array<double, 2> Factors(const Argument& list) {
  if (list.is_none()) return {0, 0};
  return {list[0].number(), list[1].number()};
}

// (input, sizes?, factors?)
void Nearest(Workspace& space) {
  const Resize resize(space.call[0].tensor(), space.call[1], Factors(space.call[2]), false);
  // For small results only, PyTorch ignores a factor if the size stays or doubles.
  const bool is_small = resize.axes[0].output + resize.axes[1].output <= 128;
  PixelCopier::Run(space, resize.input, resize.output_sizes(), [&](int index, int64_t position) {
    const ResizedAxis& axis = resize.axes[index];
    if (is_small && axis.output == axis.input) return position;
    if (is_small && axis.output == 2 * axis.input) return position / 2;
    const bool is_precise = !is_small && resize.input.dtype == PTERUN_FLOAT64;
    return ToIndex(is_precise ? float(axis.Step<double>() * double(position))
                              : axis.Step<float>() * float(position),
                   axis.input - 1);
  });
}

// The two input pixels around an output pixel, and the second one's weight.
template <typename T>
struct Neighbours {
  int64_t first;
  int64_t second;
  T weight;
};

template <typename T>
Neighbours<T> FindNeighbours(const ResizedAxis& axis, int64_t position) {
  if (axis.output == axis.input) return {position, position, 0};
  const T step = axis.Step<T>();
  const T source =
      axis.aligns_corners ? step * T(position) : std::fma(step, T(position) + T(0.5), T(-0.5));
  const int64_t first = ToIndex(float(source), axis.input - 1);
  return {first, std::min(first + 1, axis.input - 1), std::clamp<T>(source - T(first), 0, 1)};
}

template <typename T>
void Interpolate(Workspace& space, const Resize& resize, const ImageLayout& layout,
                 const Tensor& to, const Tensor& from) {
  const auto& [y, x] = resize.axes;
  auto* const columns = space.Take<Neighbours<T>>(x.output);
  if (space.is_planning()) return;
  for (int64_t i = 0; i < x.output; ++i) columns[i] = FindNeighbours<T>(x, i);
  const auto run = [&](int64_t line, int64_t begin, int64_t end, auto channels) {
    const Neighbours<T> rows = FindNeighbours<T>(y, line % y.output);
    const T* image = Data<T>(from) + line / y.output * y.input * x.input * channels;
    const T* top = image + rows.first * x.input * channels;
    const T* bottom = image + rows.second * x.input * channels;
    for (int64_t i = begin; i < end; ++i) {
      const int64_t left = columns[i].first * channels, right = columns[i].second * channels;
      const T weight = columns[i].weight;
      T* __restrict pixel = Data<T>(to) + (line * x.output + i) * channels;
      for (int64_t c = 0; c < channels; ++c) {
        const T upper = (1 - weight) * top[left + c] + weight * top[right + c];
        const T lower = (1 - weight) * bottom[left + c] + weight * bottom[right + c];
        pixel[c] = (1 - rows.weight) * upper + rows.weight * lower;
      }
    }
  };
  ForEachRun(layout.count * y.output, x.output, 4 * layout.channels,
             [&](int64_t line, int64_t begin, int64_t end) {
               if (layout.channels > 1) return run(line, begin, end, layout.channels);
               run(line, begin, end, std::integral_constant<int64_t, 1>());
             });
}

// The last two widen as an image shrinks, and so antialias it.
enum class Filter { kLinear, kTriangle, kCubic };

// For each output position along an axis, a run of input pixels and their weights.
template <typename T>
class AxisFilter {
 public:
  AxisFilter(Workspace& space, const ResizedAxis& axis, Filter filter)
      : axis_(axis),
        filter_(filter),
        width_(filter == Filter::kLinear ? 1 : std::max<T>(axis.Step<T>(), 1)),
        radius_(filter == Filter::kCubic ? 2 * width_ : width_),
        max_taps_(ToIndex(2 * std::ceil(radius_) + 1, axis.input)),
        runs_(space.Take<Run>(axis.output)),
        weights_(space.Take<T>(CheckedProduct(Dims{axis.output, max_taps_}))) {
    for (int64_t i = 0; !space.is_planning() && i < axis.output; ++i) {
      T* const weights = weights_ + i * max_taps_;
      runs_[i] = filter == Filter::kLinear ? Linear(i, weights) : Antialiased(i, weights);
    }
  }

  // PyTorch filters bytes with 16-bit fixed-point weights. Sums of these are exact in a double.
  void RoundWeights() {
    T largest = 0;
    ForEachWeight([&](T weight) { largest = std::max(largest, weight); });
    T unit = 1;
    while (unit < (1 << 22) && std::floor(largest * unit * 2 + T(0.5)) < (1 << 15)) unit *= 2;
    ForEachWeight([&](T& weight) { weight = std::round(weight * unit) / unit; });
    gives_bytes_ = true;
  }

  // From [outer, input size, inner] to [outer, output size, inner].
  void Apply(T* to, const T* from, int64_t outer, int64_t inner) const {
    ForEachRun(outer, axis_.output, inner * max_taps_, [&](int64_t line, int64_t i, int64_t end) {
      for (; i < end; ++i) {
        T* __restrict sums = to + (line * axis_.output + i) * inner;
        const T* terms = from + (line * axis_.input + runs_[i].first) * inner;
        std::fill_n(sums, inner, T{});
        for (int64_t tap = 0; tap < runs_[i].count; ++tap, terms += inner) {
          const T weight = weights_[i * max_taps_ + tap];
          for (int64_t c = 0; c < inner; ++c) sums[c] += weight * terms[c];
        }
        for (int64_t c = 0; gives_bytes_ && c < inner; ++c) {
          sums[c] = T(ToIndex(sums[c] + T(0.5), 255));
        }
      }
    });
  }

 private:
  struct Run {
    int64_t first;
    int64_t count;
  };

  Run Linear(int64_t position, T* weights) const {
    const auto [first, second, weight] = FindNeighbours<T>(axis_, position);
    weights[second - first] = weight;
    weights[0] = second > first ? 1 - weight : 1;
    return {first, second - first + 1};
  }

  // The cubic is Keys' with a = -0.5, where PyTorch's other bicubic operators take -0.75.
  T WeightAt(T distance) const {
    if (filter_ == Filter::kTriangle) return std::max<T>(1 - distance, 0);
    if (distance < 1) return (T(1.5) * distance - T(2.5)) * distance * distance + 1;
    return distance < 2 ? T(-0.5) * (distance - 1) * (distance - 2) * (distance - 2) : 0;
  }

  Run Antialiased(int64_t position, T* weights) const {
    const T centre = T(axis_.Step<T>() * (double(position) + 0.5));
    const int64_t first = ToIndex(centre - radius_ + 0.5, axis_.input);
    const int64_t end = ToIndex(centre + radius_ + 0.5, axis_.input);
    const int64_t count = std::clamp<int64_t>(end - first, 0, max_taps_);
    T total = 0;
    for (int64_t i = 0; i < count; ++i) {
      const T distance = T((T(first + i) - centre + 0.5) * (1 / width_));
      total += weights[i] = WeightAt(std::abs(distance));
    }
    for (int64_t i = 0; total != 0 && i < count; ++i) weights[i] /= total;
    return {first, count};
  }

  template <typename Visit>
  void ForEachWeight(const Visit& visit) {
    for (int64_t i = 0; i < axis_.output; ++i) {
      std::for_each_n(weights_ + i * max_taps_, runs_[i].count, visit);
    }
  }

  const ResizedAxis& axis_;
  const Filter filter_;
  const T width_;  // Input pixels for each unit of the filter's own axis.
  const T radius_;
  const int64_t max_taps_;
  Run* const runs_;
  T* const weights_;
  bool gives_bytes_ = false;
};

// Along the lines and then down the columns, skipping an axis that keeps its size.
template <typename T>
void FilterAxes(Workspace& space, const Resize& resize, Filter filter, const ImageLayout& layout,
                const Tensor& to, const Tensor& from) {
  const auto apply = [&](const ResizedAxis& axis, const Tensor& target, const Tensor& source,
                         int64_t outer, int64_t inner) {
    AxisFilter<T> weights(space, axis, filter);
    if (space.is_planning()) return;
    if (resize.input.dtype == PTERUN_UINT8) weights.RoundWeights();
    weights.Apply(Data<T>(target), Data<T>(source), outer, inner);
  };
  const auto& [y, x] = resize.axes;
  const bool changes_x = x.output != x.input, changes_y = y.output != y.input;
  const Tensor between = !changes_x ? from
                         : !changes_y
                             ? to
                             : space.Temporary(to.dtype, WithLastSizes(from, Dims{x.output}));
  if (changes_x) apply(x, between, from, layout.count * y.input, layout.channels);
  if (changes_y) apply(y, to, between, layout.count, x.output * layout.channels);
  if (!changes_x && !changes_y && !space.is_planning()) ConvertTensor(to, from);
}

void ResizeWith(Filter filter, Workspace& space, const Resize& resize) {
  const Tensor& input = resize.input;
  const bool is_bytes = input.dtype == PTERUN_UINT8;
  const DType working = is_bytes ? PTERUN_FLOAT64 : FloatWorkingType(input);
  const ImageLayout layout(input, 2);
  const Tensor from = space.Read(input, working, layout.order);
  const Tensor to =
      space.Write(input.dtype, working, WithLastSizes(input, resize.output_sizes()), layout.order);
  if (Numel(to) == 0) return;
  WithFloatType(working, [&]<typename T>(T) {
    if (filter == Filter::kLinear && !is_bytes) {
      return Interpolate<T>(space, resize, layout, to, from);
    }
    FilterAxes<T>(space, resize, filter, layout, to, from);
  });
}

// (input, sizes?, whether corners align, factors?)
void Bilinear(Workspace& space) {
  const Call& call = space.call;
  ResizeWith(Filter::kLinear, space,
             {call[0].tensor(), call[1], Factors(call[3]), call[2].boolean()});
}

// (input, sizes, whether corners align, factor for the height?, factor for the width?)
template <Filter kFilter>
void AntialiasedResize(Workspace& space) {
  const Call& call = space.call;
  const std::array factors{call[3].number_or(0), call[4].number_or(0)};
  ResizeWith(kFilter, space, {call[0].tensor(), call[1], factors, call[2].boolean()});
}

enum Interpolation { kBilinear, kNearest, kBicubic };
enum Border { kZeros, kReplicate, kReflect };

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

template <typename T>
void SampleGrid(const Tensor& to, const Tensor& from, const T* points, Interpolation interpolation,
                Border border, bool aligns_corners) {
  const SampledAxis<T> y{from.sizes[2], interpolation, border, aligns_corners};
  const SampledAxis<T> x{from.sizes[3], interpolation, border, aligns_corners};
  const int64_t channels = from.sizes[1], per_image = to.sizes[2] * to.sizes[3];
  ForEachRun(to.sizes[0], per_image, 16 + 4 * channels, [&](int64_t n, int64_t begin, int64_t end) {
    const T* image = Data<T>(from) + n * y.size * x.size * channels;
    for (int64_t point = n * per_image + begin; point < n * per_image + end; ++point) {
      const auto columns = x.TapsAt(points[2 * point]), rows = y.TapsAt(points[2 * point + 1]);
      T* __restrict sums = Data<T>(to) + point * channels;
      // A point that is not finite has NaN for weights, which shows even outside the image.
      std::fill_n(sums, channels, rows.weights[0] * columns.weights[0] * 0);
      for (int i = 0; i < rows.count; ++i) {
        for (int j = 0; j < columns.count; ++j) {
          if (rows.pixels[i] < 0 || columns.pixels[j] < 0) continue;
          const T* pixel = image + (rows.pixels[i] * x.size + columns.pixels[j]) * channels;
          const T weight = rows.weights[i] * columns.weights[j];
          for (int64_t c = 0; c < channels; ++c) sums[c] += weight * pixel[c];
        }
      }
    }
  });
}

// (input, points [N, H, W, 2] as x and y, interpolation, border, whether corners align)
void GridSample(Workspace& space) {
  const Call& call = space.call;
  const Tensor &input = call[0].tensor(), &grid = call[1].tensor();
  DType working = FloatWorkingType(input);
  RequireRank(input, 4, "the input");
  RequireRank(grid, 4, "the grid");
  RequireShape(grid, {input.sizes[0], grid.sizes[1], grid.sizes[2], 2}, "the grid");
  const int64_t interpolation = call[2].integer(), border = call[3].integer();
  if (interpolation < kBilinear || interpolation > kBicubic || border < kZeros ||
      border > kReflect) {
    Fail("the modes are ", interpolation, " and ", border, ", but each must be 0, 1 or 2");
  }
  // Cubic weights have both signs, and in float32 their sum loses digits at an edge in the image.
  if (interpolation == kBicubic) working = PTERUN_FLOAT64;
  const Dims order = ChannelsLast(4), sizes = WithLastSizes(input, Sizes(grid).subspan(1, 2));
  const Tensor from = space.Read(input, working, order), points = space.Read(grid, working);
  const Tensor to = space.Write(input.dtype, working, sizes, order);
  if (space.is_planning() || Numel(to) == 0) return;
  if (Numel(from) == 0) Fail("shape ", Sizes(input), " has no pixel to sample");
  WithFloatType(working, [&]<typename T>(T) {
    SampleGrid(to, from, Data<T>(points), Interpolation(interpolation), Border(border),
               call[4].boolean());
  });
}

constexpr Definition kOperators[] = {
    Declare<AntialiasedResize<Filter::kCubic>>("aten::_upsample_bicubic2d_aa.out"),
    Declare<AntialiasedResize<Filter::kTriangle>>("aten::_upsample_bilinear2d_aa.out"),
    Declare<GridSample>("aten::grid_sampler_2d.out"),
    Declare<Bilinear>("aten::upsample_bilinear2d.vec_out"),
    Declare<Nearest>("aten::upsample_nearest2d.vec_out"),
};

}  // namespace

OperatorFamily resampling_operators() { return kOperators; }

}  // namespace pterun
