// Resizing images.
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

using simd::Neighbours;

template <typename T>
Neighbours<T> FindNeighbours(const ResizedAxis& axis, int64_t position) {
  if (axis.output == axis.input) return {position, position, 0};
  const T step = axis.Step<T>();
  const T source =
      axis.aligns_corners ? step * T(position) : std::fma(step, T(position) + T(0.5), T(-0.5));
  const int64_t first = ToIndex(float(source), axis.input - 1);
  return {first, std::min(first + 1, axis.input - 1), std::clamp<T>(source - T(first), 0, 1)};
}

// For each position of the output.
template <typename T>
const Neighbours<T>* ListNeighbours(Workspace& space, const ResizedAxis& axis) {
  auto* const all = space.Take<Neighbours<T>>(axis.output);
  for (int64_t i = 0; !space.is_planning() && i < axis.output; ++i) {
    all[i] = FindNeighbours<T>(axis, i);
  }
  return all;
}

// As simd::Loops::interpolate.
template <typename T>
void InterpolatePixels(T* __restrict to, const T* line, std::span<const Neighbours<T>> pixels,
                       int64_t stride, int64_t channels) {
  if constexpr (std::same_as<T, float>) {
    if (channels > 1) return simd::ActiveLoops().interpolate(to, line, pixels, stride, channels);
  }
  for (int64_t c = 0; c < channels; ++c) {
    T* result = to + c;
    for (const auto& [first, second, weight] : pixels) {
      *result = (1 - weight) * line[first * stride + c] + weight * line[second * stride + c];
      result += channels;
    }
  }
}

// Each line of input is resized along itself, once for all the lines of output that lie next to it.
template <typename T>
void Interpolate(Workspace& space, const Resize& resize, const ImageLayout& layout,
                 const Tensor& to, const Tensor& from) {
  constexpr int64_t kRoom = 2048;  // For a part of a line.
  const auto& [y, x] = resize.axes;
  const Neighbours<T>* const columns = ListNeighbours<T>(space, x);
  const int64_t channels = layout.channels;
  if (space.is_planning() || channels == 0) return;
  const auto run = [&](int64_t begin, int64_t end, int64_t pixel, int64_t pixels, int64_t channel) {
    const int64_t depth = std::min(kRoom, channels - channel);
    alignas(64) T resized[2][kRoom];
    int64_t held[2] = {-1, -1};
    const auto resize_line = [&](int64_t line) {
      if (std::exchange(held[line % 2], line) != line) {
        InterpolatePixels<T>(resized[line % 2], Data<T>(from) + line * x.input * channels + channel,
                             {columns + pixel, size_t(pixels)}, channels, depth);
      }
      return line % 2;
    };
    for (int64_t line = begin; line < end; ++line) {
      const auto [top, bottom, weight] = FindNeighbours<T>(y, line % y.output);
      const int64_t corner = line / y.output * y.input;
      const Neighbours<T> rows{resize_line(corner + top), resize_line(corner + bottom), weight};
      InterpolatePixels<T>(Data<T>(to) + (line * x.output + pixel) * channels + channel, resized[0],
                           {&rows, 1}, kRoom, pixels * depth);
    }
  };
  const int64_t at_once = std::max<int64_t>(kRoom / channels, 1);
  ParallelRanges(layout.count * y.output, x.output * channels, [&](int64_t begin, int64_t end) {
    for (int64_t pixel = 0; pixel < x.output; pixel += at_once) {
      for (int64_t channel = 0; channel < channels; channel += kRoom) {
        run(begin, end, pixel, std::min(at_once, x.output - pixel), channel);
      }
    }
  });
}

// Whether the lines of its planes are too short, or too seldom shared, to be worth keeping.
bool SuitsPixels(const Resize& resize, const ImageLayout& layout) {
  const auto& [y, x] = resize.axes;
  return layout.channels == 1 && x.output < (y.input >= 2 * y.output ? 64 : 8);
}

// Each pixel from its four neighbours.
template <typename T>
void InterpolateEachPixel(Workspace& space, const Resize& resize, int64_t planes, T* to,
                          const T* from) {
  const auto [y, x] = resize.axes;
  const Neighbours<T>*const columns = ListNeighbours<T>(space, x), *const rows =
                                                                       ListNeighbours<T>(space, y);
  if (space.is_planning()) return;
  ParallelRanges(planes * y.output, 4 * x.output, [=](int64_t line, int64_t end) {
    const T* plane = from + line / y.output * y.input * x.input;
    T* __restrict result = to + line * x.output;
    for (int64_t row = line % y.output; line < end; ++line) {
      const auto [top, bottom, down] = rows[row];
      const T *const upper = plane + top * x.input, *const lower = plane + bottom * x.input;
      for (const auto& [left, right, across] : std::span(columns, x.output)) {
        *result++ = (1 - down) * ((1 - across) * upper[left] + across * upper[right]) +
                    down * ((1 - across) * lower[left] + across * lower[right]);
      }
      if (++row == y.output) row = 0, plane += y.input * x.input;
    }
  });
}

constexpr int64_t kLongestBandLine = 512;

// Whether its planes have lines short enough to go in bands, and most of their pixels are read.
bool SuitsBands(const Resize& resize, const ImageLayout& layout) {
  const auto& [y, x] = resize.axes;
  return layout.channels == 1 && std::max(x.input, x.output) <= kLongestBandLine && x.output >= 4 &&
         y.input <= 2 * y.output + 1 &&
         (x.input <= 2 * x.output + 1 || x.input <= 2 * simd::Active().lanes);
}

// A band of lines, which may be of several planes, is resized along them and then down its columns.
void InterpolateBands(Workspace& space, const Resize& resize, int64_t planes, float* to,
                      const float* from) {
  constexpr int64_t kRoom = 16 * kLongestBandLine, kMostLines = 256;
  const auto& [y, x] = resize.axes;
  const Neighbours<float>* const columns = ListNeighbours<float>(space, x);
  const Neighbours<float>* const rows = ListNeighbours<float>(space, y);
  if (space.is_planning()) return;
  ParallelRanges(planes * y.output, x.output, [&](int64_t line, int64_t end) {
    const int64_t most_inputs = kRoom / x.output;
    int64_t corner = line / y.output * y.input, row = line % y.output;
    for (size_t count; line < end; line += count) {
      Neighbours<float> band[kMostLines];
      const int64_t top = corner + rows[row].first;
      for (count = 0; count < size_t(std::min(kMostLines, end - line)); ++count) {
        const auto [first, second, weight] = rows[row];
        if (corner + second - top >= most_inputs) break;
        band[count] = {corner + first - top, corner + second - top, weight};
        if (++row == y.output) row = 0, corner += y.input;
      }
      alignas(64) float resized[kRoom];
      simd::ActiveLoops().interpolate_rows(
          resized, {from + top * x.input, band[count - 1].second + 1, x.input, x.input},
          {columns, size_t(x.output)});
      simd::ActiveLoops().interpolate(to + line * x.output, resized, {band, count}, x.output,
                                      x.output);
    }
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
  void Apply(Workspace& space, T* to, const T* from, int64_t outer, int64_t inner) const {
    if constexpr (std::same_as<T, float>) {
      if (inner < simd::Active().lanes / 2) return ApplyAcrossLines(space, to, from, outer, inner);
    }
    if (space.is_planning()) return;
    ForEachRun(outer, axis_.output, inner * max_taps_, [&](int64_t line, int64_t i, int64_t end) {
      for (; i < end; ++i) {
        Blend(to + (line * axis_.output + i) * inner, from + line * axis_.input * inner, i, inner);
      }
    });
  }

 private:
  // Turns blocks of lines on their side, so that they fill vectors.
  void ApplyAcrossLines(Workspace& space, float* to, const float* from, int64_t lines,
                        int64_t inner) const {
    constexpr int64_t kLines = 16, kMostSlots = 16;
    const int64_t given = axis_.input * inner, wanted = axis_.output * inner;
    const int64_t tasks = CeilDiv(lines, kLines), slots = std::min(tasks, kMostSlots);
    const int64_t room = (given + wanted) * std::min(lines, kLines);
    float* const buffers = space.Take<float>(slots * room);
    if (space.is_planning()) return;
    ParallelForSlots(tasks, int(slots), [&](int64_t task, int slot) {
      const int64_t first = task * kLines, count = std::min(kLines, lines - first);
      float *const turned = buffers + slot * room, *const blended = turned + given * count;
      simd::ActiveLoops().transpose(turned, count, {from + first * given, count, given, given});
      for (int64_t i = 0; i < axis_.output; ++i)
        Blend(blended + i * inner * count, turned, i, inner * count);
      simd::ActiveLoops().transpose(to + first * wanted, wanted, {blended, wanted, count, count});
    });
  }

  // One position of the output, from a whole line of the input.
  void Blend(T* __restrict sums, const T* line, int64_t position, int64_t inner) const {
    const T *terms = line + runs_[position].first * inner,
            *weights = weights_ + position * max_taps_;
    if constexpr (std::same_as<T, float>) {
      return simd::ActiveLoops().blend(sums, {terms, inner, runs_[position].count, inner}, weights);
    }
    std::fill_n(sums, inner, T{});
    for (int64_t tap = 0; tap < runs_[position].count; ++tap, terms += inner) {
      for (int64_t c = 0; c < inner; ++c) sums[c] += weights[tap] * terms[c];
    }
    for (int64_t c = 0; gives_bytes_ && c < inner; ++c) sums[c] = T(ToIndex(sums[c] + T(0.5), 255));
  }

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
    if (!space.is_planning() && resize.input.dtype == PTERUN_UINT8) weights.RoundWeights();
    weights.Apply(space, Data<T>(target), Data<T>(source), outer, inner);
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
  if (filter == Filter::kLinear && working == PTERUN_FLOAT32 && SuitsBands(resize, layout)) {
    return InterpolateBands(space, resize, layout.count, Data<float>(to), Data<float>(from));
  }
  WithFloatType(working, [&]<typename T>(T) {
    if (filter != Filter::kLinear || is_bytes) {
      FilterAxes<T>(space, resize, filter, layout, to, from);
    } else if (SuitsPixels(resize, layout)) {
      InterpolateEachPixel(space, resize, layout.count, Data<T>(to), Data<T>(from));
    } else {
      Interpolate<T>(space, resize, layout, to, from);
    }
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

constexpr Definition kOperators[] = {
    Declare<AntialiasedResize<Filter::kCubic>>("aten::_upsample_bicubic2d_aa.out"),
    Declare<AntialiasedResize<Filter::kTriangle>>("aten::_upsample_bilinear2d_aa.out"),
    Declare<Bilinear>("aten::upsample_bilinear2d.vec_out"),
    Declare<Nearest>("aten::upsample_nearest2d.vec_out"),
};

}  // namespace

OperatorFamily resampling_operators() { return kOperators; }

}  // namespace pterun
