#include "kernels/engines/plain_convolution.h"

#include "kernels/core/widest_vectors.h"
#include "kernels/engines/plain_product.h"
#include "kernels/engines/tap_pairs.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

template <typename T>
void AddProducts(T* __restrict sums, const T* a, const T* b, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sums[i] += a[i] * b[i];
}

template <typename T>
void AddDepthwise(Workspace& space, const Convolver& job, const Tensor& weight) {
  Dims order = Dims::Iota(weight.rank);
  std::rotate(order.begin(), order.begin() + 1, order.end());
  const T* const weights = Data<T>(space.Read(weight, kDTypeOf<T>, order));
  if (space.is_planning()) return;
  const int64_t channels = job.filter.groups;
  const int64_t pixels = job.input.sizes[0] * job.window.output_pixels();
  const bool is_transposed = job.filter.is_transposed;
  const auto visit = [&](int64_t tap, int64_t p, int64_t q) {
    OnWidestVectors<AddProducts<T>>(Data<T>(job.output) + (is_transposed ? q : p) * channels,
                                    Data<T>(job.input) + (is_transposed ? p : q) * channels,
                                    weights + tap * channels, channels);
  };
  // A band stays in the cache while it meets all the taps.
  const int64_t band = CeilDiv(1 << 15, channels);
  for (int64_t first = 0; first < pixels; first += band) {
    ForEachTap(job.window, first, std::min(band, pixels - first), channels, visit);
  }
}

// The patches of a band of pixels become the rows of a matrix.
template <typename T>
void AddByPatches(Workspace& space, const Convolver& job, const Tensor& weights) {
  constexpr int64_t kBandElements = 1 << 16, kFewestPixels = 48;
  constexpr DType kDType = kDTypeOf<T>;
  const int64_t inputs = job.filter.inputs(), outputs = job.filter.outputs();
  const int64_t depth = job.filter.taps() * inputs;
  const int64_t pixels = job.input.sizes[0] * job.window.output_pixels();
  const int64_t band = std::min(pixels, std::max(kBandElements / (depth + outputs), kFewestPixels));
  T* const patches = space.Take<T>(CheckedProduct(Dims{band, depth}));
  T* const products = space.Take<T>(band * outputs);
  const Tensor matrix = ReadPlainOperand(
      space, StridedTensor(weights.data, kDType, Dims{1, depth, outputs}, Dims{0, 1, depth}),
      kDType);
  if (space.is_planning()) return;
  for (int64_t first = 0; first < pixels; first += band) {
    const int64_t count = std::min(band, pixels - first);
    std::fill_n(patches, count * depth, T());
    ForEachTap(job.window, first, count, inputs, [&](int64_t tap, int64_t p, int64_t q) {
      std::copy_n(Data<T>(job.input) + q * inputs, inputs,
                  patches + (p - first) * depth + tap * inputs);
    });
    MultiplyPlain(DenseTensor(products, kDType, Dims{1, count, outputs}),
                  DenseTensor(patches, kDType, Dims{1, count, depth}), matrix);
    T* const sums = Data<T>(job.output) + first * outputs;
    std::transform(sums, sums + count * outputs, products, sums, std::plus<>());
  }
}

template <typename T>
void AddTapByTap(const Convolver& job, const T* weights) {
  const Filter& filter = job.filter;
  const int64_t wide = filter.sizes[0], narrow = filter.sizes[1], taps = filter.taps();
  const int64_t per_group = wide / filter.groups, others = narrow * filter.groups;
  const T* const input = Data<T>(job.input);
  T* const output = Data<T>(job.output);
  const auto visit = [&](int64_t tap, int64_t p, int64_t q) {
    for (int64_t channel = 0; channel < wide; ++channel) {
      const T* row = weights + (channel * taps + tap) * narrow;
      const int64_t one = p * wide + channel, many = q * others + channel / per_group * narrow;
      if (filter.is_transposed) {
        for (int64_t i = 0; i < narrow; ++i) output[many + i] += row[i] * input[one];
      } else {
        T sum = 0;
        for (int64_t i = 0; i < narrow; ++i) sum += row[i] * input[many + i];
        output[one] += sum;
      }
    }
  };
  ForEachTap(job.window, 0, job.input.sizes[0] * job.window.output_pixels(), wide * narrow, visit);
}

template <typename T>
void Add(Workspace& space, const Convolver& job, const Tensor& weight) {
  constexpr int64_t kFewestOutputs = 4;
  const Filter& filter = job.filter;
  if (filter.is_depthwise()) return AddDepthwise<T>(space, job, weight);
  const Tensor weights = space.Read(weight, kDTypeOf<T>, ChannelsLast(weight.rank));
  if (filter.groups == 1 && !filter.is_transposed && filter.outputs() >= kFewestOutputs) {
    return AddByPatches<T>(space, job, weights);
  }
  if (!space.is_planning()) AddTapByTap(job, Data<T>(weights));
}

}  // namespace

void AddPlainConvolution(Workspace& space, const Convolver& job, const Tensor& weight) {
  if (Numel(job.input) == 0 || Numel(job.output) == 0) return;
  (job.input.dtype == PTERUN_INT64 ? Add<int64_t> : Add<double>)(space, job, weight);
}

}  // namespace pterun
