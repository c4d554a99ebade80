// Pooling, resizing and sampling of images.

#include "runtime/backends/cuda/device/images.h"

#include <cmath>

#include "runtime/backends/cuda/engines/reduction.h"
#include "runtime/backends/cuda/operator.h"
#include "runtime/backends/cuda/strided.h"
#include "runtime/toolkit/shapes.h"
#include "runtime/toolkit/window.h"

namespace pterun::cuda {
namespace {

// Axis 0 is the rows, and axis 1 the columns.
int64_t SizeOf(const Tensor& images, int axis) { return images.sizes[images.rank - 2 + axis]; }

// The strides that give a row or a column for an offset.
Dims Counting(const Tensor& images, int axis) {
  Dims strides = Dims::Filled(images.rank, 0);
  strides[images.rank - 2 + axis] = 1;
  return strides;
}

// From input 0 to output 0, in this dtype. `row_strides` may lead to something other than the row.
ImagePair PairImages(Work& work, DType working, DimSpan row_strides = {}) {
  const Tensor from = work.ReadStrided(work.call[0].tensor(), working), to = work.Write(working);
  const auto with = [&](DimSpan strides) {
    return StridedTensor(nullptr, working, Sizes(to), strides);
  };
  const Tensor tensors[] = {with(Strides(from).first(from.rank - 2)),
                            with(row_strides.empty() ? Counting(to, 0) : Dims(row_strides)),
                            with(Counting(to, 1))};
  return {.to = to.data,
          .from = from.data,
          .dtype = working,
          .sizes = {SizeOf(from, 0), SizeOf(from, 1)},
          .strides = {from.strides[from.rank - 2], from.strides[from.rank - 1]},
          .pixels = StridedInOrder<3>(tensors, MemoryOrder(to))};
}

template <typename Arguments>
void LaunchOnPixels(Work& work, const Kernel<Arguments>& kernel,
                    const std::type_identity_t<Arguments>& arguments) {
  work.Launch(kernel, GridFor(kernel, arguments.images.pixels.count), arguments);
}

// Then neighbouring threads read neighbouring elements.
void KeepLayout(Work& work) {
  for (size_t i = 0; i < work.call.output_count(); ++i) {
    work.Describe(Sizes(work.call.output(i)), MemoryOrder(work.call[0].tensor()), i);
  }
}

// ---- Pooling ----

// Arguments 1 to 3 are: size, stride (empty for the size), padding.
PooledAxis ReadWindow(const Call& call, int axis, int64_t dilation = 1) {
  const int64_t taps = PerAxis(call[1], axis, 2);
  return {.span = (taps - 1) * dilation + 1,
          .stride = call[2].count() > 0 ? PerAxis(call[2], axis, 2) : taps,
          .padding = PerAxis(call[3], axis, 2),
          .dilation = Divisor(dilation)};
}

// (input, window..., dilation, ceil mode) -> (maxima, their positions)
void MaxPool(Work& work) {
  const Call& call = work.call;
  const DType dtype = call[0].tensor().dtype;
  KeepLayout(work);
  LaunchOnPixels(work, kPoolMaxima,
                 {.positions = call.IsUsed(1) ? Data<int64_t>(call.output(1)) : nullptr,
                  .lowest = IsFloating(dtype)      ? -INFINITY
                            : dtype == PTERUN_INT8 ? -128.0f
                                                   : 0.0f,
                  .axes = {ReadWindow(call, 0, PerAxis(call[4], 0, 2)),
                           ReadWindow(call, 1, PerAxis(call[4], 1, 2))},
                  .images = PairImages(work, dtype)});
}

// (input, window..., ceil mode, whether padding counts, divisor?)
void AveragePool(Work& work) {
  const Call& call = work.call;
  KeepLayout(work);
  LaunchOnPixels(work, kPoolAverages,
                 {.is_adaptive = false,
                  .counts_padding = call[5].boolean(),
                  .divisor = call[6].is_none() ? 0 : call[6].integer(),
                  .outputs = {Divisor(), Divisor()},
                  .axes = {ReadWindow(call, 0), ReadWindow(call, 1)},
                  .images = PairImages(work, PTERUN_FLOAT32)});
}

// (input, output sizes)
void AdaptiveAveragePool(Work& work) {
  const Tensor &input = work.call[0].tensor(), &output = work.call.output();
  if (Numel(output) == 0) return;
  if (SizeOf(output, 0) * SizeOf(output, 1) == 1 && Numel(input) > 0) {
    work.Describe(Sizes(output));
    const Tensor from = work.ReadStrided(input, PTERUN_FLOAT32);
    return Reduce(work,
                  {Fold::kMean, from, 3u << (input.rank - 2), {work.Write(PTERUN_FLOAT32).data}});
  }
  KeepLayout(work);
  AveragePoolArguments arguments{};
  arguments.is_adaptive = true;
  for (const int axis : {0, 1}) {
    // The kernel multiplies these.
    CheckedProduct(Dims{SizeOf(input, axis), SizeOf(output, axis)});
    arguments.outputs[axis] = Divisor(SizeOf(output, axis));
  }
  arguments.images = PairImages(work, PTERUN_FLOAT32);
  LaunchOnPixels(work, kPoolAverages, arguments);
}

// ---- Resizing ----

// A factor is not positive if the sizes alone decide.
ResizeArguments ReadResize(Work& work, DType working, std::array<double, 2> factors,
                           bool aligns_corners) {
  ResizeArguments arguments{};
  for (const int axis : {0, 1}) {
    const int64_t input = SizeOf(work.call[0].tensor(), axis),
                  output = SizeOf(work.call.output(), axis);
    float& step = arguments.steps[axis];
    step = factors[axis] > 0 ? float(1 / factors[axis]) : float(input) / float(output);
    if (aligns_corners) step = output > 1 ? float(input - 1) / float(output - 1) : 0;
    arguments.keeps_size[axis] = input == output;
  }
  arguments.centre = aligns_corners ? 0 : 0.5f;
  arguments.images = PairImages(work, working);
  return arguments;
}

std::array<double, 2> Factors(const Argument& list) {
  if (list.is_none()) return {0, 0};
  return {list[0].number(), list[1].number()};
}

// (input, sizes?, factors?)
void Nearest(Work& work) {
  const Tensor &input = work.call[0].tensor(), &output = work.call.output();
  std::array<double, 2> factors = Factors(work.call[2]);
  // For small results only, PyTorch ignores a factor if the size stays or doubles.
  for (int axis = 0; axis < 2 && SizeOf(output, 0) + SizeOf(output, 1) <= 128; ++axis) {
    const int64_t from = SizeOf(input, axis), to = SizeOf(output, axis);
    if (to == from || to == 2 * from) factors[axis] = 0;
  }
  LaunchOnPixels(work, kResizeNearest, ReadResize(work, input.dtype, factors, false));
}

// (input, sizes?, whether corners align, factors?)
void Bilinear(Work& work) {
  const Call& call = work.call;
  LaunchOnPixels(work, kResizeBilinear,
                 ReadResize(work, PTERUN_FLOAT32, Factors(call[3]), call[2].boolean()));
}

// (input, sizes, whether corners align, factor for the height?, factor for the width?)
template <bool kIsCubic>
void AntialiasedResize(Work& work) {
  const Call& call = work.call;
  ResizeArguments arguments = ReadResize(
      work, PTERUN_FLOAT32, {call[3].number_or(0), call[4].number_or(0)}, call[2].boolean());
  arguments.is_cubic = kIsCubic;
  LaunchOnPixels(work, kResizeAntialiased, arguments);
}

// (input, points [N, H, W, 2], interpolation, border, whether corners align)
void GridSample(Work& work) {
  const Call& call = work.call;
  if (Numel(call.output()) == 0) return;
  if (Numel(call[0].tensor()) == 0)
    Fail("shape ", Sizes(call[0].tensor()), " has no pixel to sample");
  KeepLayout(work);
  const Tensor points = work.Read(call[1].tensor(), PTERUN_FLOAT32);
  const Dims to_point = DenseStrides(Sizes(points));
  const auto interpolation = GridInterpolation(call[2].integer());
  LaunchOnPixels(
      work, interpolation == GridInterpolation::kBicubic ? kSampleGridInDouble : kSampleGrid,
      {.points = Data<float>(points),
       .interpolation = interpolation,
       .border = GridBorder(call[3].integer()),
       .aligns_corners = call[4].boolean(),
       .images = PairImages(work, PTERUN_FLOAT32, Dims{to_point[0], 0, to_point[1], to_point[2]})});
}

bool IsFloat(const Call& call) {
  return FitsSinglePrecision(call) && IsFloating(call[0].tensor().dtype);
}

bool IsExactInFloat(const Call& call) {
  return IsFloat(call) || ElementSize(call[0].tensor().dtype) <= 2;
}

constexpr Implementation kOperators[] = {
    Standard("aten::_adaptive_avg_pool2d.out", AdaptiveAveragePool),
    Standard("aten::_upsample_bicubic2d_aa.out", AntialiasedResize<true>, IsFloat),
    Standard("aten::_upsample_bilinear2d_aa.out", AntialiasedResize<false>, IsFloat),
    Standard("aten::avg_pool2d.out", AveragePool, IsFloat),
    Standard("aten::grid_sampler_2d.out", GridSample),
    Standard("aten::max_pool2d_with_indices.out", MaxPool, IsExactInFloat),
    Standard("aten::upsample_bilinear2d.vec_out", Bilinear, IsFloat),
    Standard("aten::upsample_nearest2d.vec_out", Nearest),
};

}  // namespace

Family images_operators() { return kOperators; }

}  // namespace pterun::cuda
