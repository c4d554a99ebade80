// Pooling over one to three axes.

#include <limits>

#include "kernels/core/operator.h"
#include "kernels/engines/plane_pooling.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

using namespace pooling;

template <int kAxes>
Windows AdaptiveWindows(const Call& call, bool may_be_planes) {
  Dims sizes;
  for (int i = 0; i < kAxes; ++i) sizes.push_back(PerAxis(call[1], i, kAxes));
  return Windows::Adaptive(call[0].tensor(), sizes, may_be_planes);
}

// Gives (maxima, their positions).
void Maximize(Workspace& space, const Windows& windows) {
  const Tensor& input = space.call[0].tensor();
  const DType working = input.dtype == PTERUN_INT8 ? input.dtype : RealWorkingType(input);
  const Dims& order = windows.layout.order;
  const Tensor from = space.Read(input, working, order);
  const Tensor to = space.Write(input.dtype, working, windows.output_sizes, order);
  const Tensor indices = space.Write(PTERUN_INT64, PTERUN_INT64, windows.output_sizes, order, 1);
  int64_t* const positions = space.call.IsUsed(1) ? Data<int64_t>(indices) : nullptr;
  if (windows.are_planes) {
    return PoolPlanes(space, windows, Data<float>(to), Data<float>(from), std::nullopt);
  }
  const auto in_vectors = [&](auto kernel, auto if_empty) {
    windows.PoolVectors(
        space, to, from, if_empty,
        [&](auto* maxima, const auto& pixels, const Box&) { kernel(maxima, pixels); });
  };
  if (!space.call.IsUsed(1)) {
    const simd::Loops& loops = simd::ActiveLoops();
    if (working == PTERUN_FLOAT32) return in_vectors(loops.max_pool, -INFINITY);
    if (working == PTERUN_INT8) return in_vectors(loops.max_pool_int8, int8_t{INT8_MIN});
  }
  const auto pool = [&]<typename T>(T) {
    using Limits = std::numeric_limits<T>;
    windows.ForEachPixel(space, false, [&](int64_t image, int64_t offset, const Box& box) {
      const int64_t channels = windows.layout.channels;
      T* __restrict best = Data<T>(to) + offset;
      if constexpr (std::same_as<T, float>) {
        if (CountTaps(box) > 0 && windows.input_pixels() <= INT32_MAX) {
          const auto& [z, y, x] = box;
          return simd::ActiveLoops().max_pool_with_positions(
              best, positions + offset, windows.InImage(Data<T>(from) + image, box),
              windows.Position(z.first, y.first, x.first),
              {windows.Position(z.step, 0, 0), windows.Position(0, y.step, 0), x.step});
        }
      }
      std::fill_n(best, channels, Limits::has_infinity ? -Limits::infinity() : Limits::lowest());
      if (positions) std::fill_n(positions + offset, channels, -1);
      windows.ForEachTap(box, [&](int64_t position) {
        const T* tap = Data<T>(from) + image + position * channels;
        for (int64_t c = 0; positions && c < channels; ++c) {
          int64_t& where = positions[offset + c];
          if (where < 0 || tap[c] > best[c] || tap[c] != tap[c]) where = position;
        }
        for (int64_t c = 0; c < channels; ++c) {
          const T value = tap[c], so_far = best[c];
          best[c] = (value > so_far) | (value != value) ? value : so_far;
        }
      });
    });
  };
  if (working == PTERUN_INT8) return pool(int8_t{});
  WithRealType(working, pool);
}

// (input, window..., dilation, ceil mode)
template <int kAxes>
void MaxPool(Workspace& space) {
  const Call& call = space.call;
  Maximize(space, Windows::Sliding(call, call[0].tensor(), kAxes, 1, call[4], call[5].boolean(),
                                   /*may_be_planes=*/!call.IsUsed(1)));
}

// (input, output sizes)
template <int kAxes>
void AdaptiveMaxPool(Workspace& space) {
  Maximize(space, AdaptiveWindows<kAxes>(space.call, !space.call.IsUsed(1)));
}

// (output's gradient, input, window..., dilation, ceil mode, positions) -> input's gradient
void MaxPoolBackward(Workspace& space) {
  const Call& call = space.call;
  const Tensor &gradient = call[0].tensor(), &input = call[1].tensor(), &indices = call[7].tensor();
  RequireSameDType(gradient, input);
  const DType working = FloatWorkingType(input);
  const Windows windows = Windows::Sliding(call, input, 2, 2, call[5], call[6].boolean());
  const Dims& pooled = windows.output_sizes;
  RequireShape(gradient, pooled, "the gradient");
  RequireShape(indices, pooled, "the tensor of indices");
  const Tensor from = space.Read(gradient, working);
  const int64_t* positions = Data<int64_t>(space.Read(indices, PTERUN_INT64));
  const Tensor to = space.Write(input.dtype, working, Sizes(input));
  if (space.is_planning()) return;
  FillWithZeros(to);
  if (Numel(from) == 0) return;
  const int64_t outputs = windows.output_pixels(), inputs = windows.input_pixels();
  WithFloatType(working, [&]<typename T>(T) {
    ParallelRanges(Numel(from) / outputs, outputs, [&](int64_t begin, int64_t end) {
      for (int64_t plane = begin; plane < end; ++plane) {
        for (int64_t i = plane * outputs; i < (plane + 1) * outputs; ++i) {
          if (positions[i] == -1) continue;  // The window lay wholly in the padding.
          if (positions[i] < 0 || positions[i] >= inputs) {
            Fail("index ", positions[i], " is out of range for an image of ", inputs, " pixels");
          }
          Data<T>(to)[plane * inputs + positions[i]] += Data<T>(from)[i];
        }
      }
    });
  });
}

// The arguments from `first` are: whether padding counts, and perhaps a divisor or none.
Divisor ReadDivisor(const Call& call, size_t first) {
  const bool is_fixed = first + 1 < call.input_count() && !call[first + 1].is_none();
  const Divisor divisor{call[first].boolean(), is_fixed ? call[first + 1].integer() : 0};
  if (is_fixed && divisor.fixed == 0) Fail("the divisor is 0");
  return divisor;
}

void Average(Workspace& space, const Windows& windows, DType working, const Divisor& divisors) {
  const Tensor& input = space.call[0].tensor();
  const Tensor from = space.Read(input, working, windows.layout.order);
  const Tensor to = space.Write(input.dtype, working, windows.output_sizes, windows.layout.order);
  if (windows.are_planes) {
    return PoolPlanes(space, windows, Data<float>(to), Data<float>(from), divisors);
  }
  if (working == PTERUN_FLOAT32) {
    return windows.PoolVectors(
        space, to, from, 0.0f, [&](float* averages, const auto& pixels, const Box& box) {
          simd::ActiveLoops().average_pool(averages, pixels, float(divisors.For(box)));
        });
  }
  WithRealType(working, [&]<typename T>(T) {
    windows.ForEachPixel(space, false, [&](int64_t image, int64_t offset, const Box& box) {
      const int64_t channels = windows.layout.channels, divisor = divisors.For(box);
      T* __restrict sums = Data<T>(to) + offset;
      std::fill_n(sums, channels, T{});
      if (CountTaps(box) == 0) return;
      windows.ForEachTap(box, [&](int64_t position) {
        for (int64_t c = 0; c < channels; ++c)
          sums[c] += Data<T>(from)[image + position * channels + c];
      });
      // Dividing the lowest integer by -1 would trap.
      for (int64_t c = 0; c < channels; ++c)
        sums[c] = divisor == -1 ? -sums[c] : sums[c] / T(divisor);
    });
  });
}

// (input, window..., ceil mode, divisor...)
template <int kAxes>
void AveragePool(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  Average(space,
          Windows::Sliding(call, input, kAxes, 1, std::nullopt, call[4].boolean(),
                           /*may_be_planes=*/true),
          RealWorkingType(input), ReadDivisor(call, 5));
}

// (input, output sizes)
template <int kAxes>
void AdaptiveAveragePool(Workspace& space) {
  Average(space, AdaptiveWindows<kAxes>(space.call, /*may_be_planes=*/true),
          FloatWorkingType(space.call[0].tensor()), {});
}

// (output's gradient, input, ...) -> input's gradient
void Spread(Workspace& space, const Windows& windows, const Divisor& divisors) {
  const Tensor &gradient = space.call[0].tensor(), &input = space.call[1].tensor();
  RequireSameDType(gradient, input);
  RequireShape(gradient, windows.output_sizes, "the gradient");
  const DType working = FloatWorkingType(input);
  const Tensor from = space.Read(gradient, working, windows.layout.order);
  const Tensor to = space.Write(input.dtype, working, Sizes(input), windows.layout.order);
  if (!space.is_planning()) FillWithZeros(to);
  WithFloatType(working, [&]<typename T>(T) {
    windows.ForEachPixel(space, true, [&](int64_t image, int64_t offset, const Box& box) {
      const int64_t channels = windows.layout.channels;
      const T divisor = T(divisors.For(box)), *const shares = Data<T>(from) + offset;
      windows.ForEachTap(box, [&](int64_t position) {
        for (int64_t c = 0; c < channels; ++c)
          Data<T>(to)[image + position * channels + c] += shares[c] / divisor;
      });
    });
  });
}

// (..., window..., ceil mode, divisor...)
void AveragePoolBackward(Workspace& space) {
  const Call& call = space.call;
  Spread(space, Windows::Sliding(call, call[1].tensor(), 2, 2, std::nullopt, call[5].boolean()),
         ReadDivisor(call, 6));
}

void AdaptiveAveragePoolBackward(Workspace& space) {
  const Tensor& gradient = space.call[0].tensor();
  if (gradient.rank != 3) RequireRank(gradient, 4, "the gradient");
  Spread(space, Windows::Adaptive(space.call[1].tensor(), Sizes(gradient).last(2)), {});
}

constexpr Definition kOperators[] = {
    Declare<AdaptiveAveragePool<2>>("aten::_adaptive_avg_pool2d.out"),
    Declare<AdaptiveAveragePoolBackward>("aten::_adaptive_avg_pool2d_backward.out"),
    Declare<AdaptiveAveragePool<3>>("aten::_adaptive_avg_pool3d.out"),
    Declare<AdaptiveAveragePool<1>>("aten::adaptive_avg_pool1d.out"),
    Declare<AdaptiveMaxPool<2>>("aten::adaptive_max_pool2d.out"),
    Declare<AdaptiveMaxPool<3>>("aten::adaptive_max_pool3d.out"),
    Declare<AveragePool<1>>("aten::avg_pool1d.out"),
    Declare<AveragePool<2>>("aten::avg_pool2d.out"),
    Declare<AveragePoolBackward>("aten::avg_pool2d_backward.grad_input"),
    Declare<AveragePool<3>>("aten::avg_pool3d.out"),
    Declare<MaxPool<2>>("aten::max_pool2d_with_indices.out"),
    Declare<MaxPoolBackward>("aten::max_pool2d_with_indices_backward.grad_input"),
    Declare<MaxPool<3>>("aten::max_pool3d_with_indices.out"),
};

}  // namespace

OperatorFamily pooling_operators() { return kOperators; }

}  // namespace pterun
