#include "kernels/engines/planar_convolution.h"

#include "kernels/simd/loops.h"
#include "runtime/support/parallel.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// From the start of the padding to the last tap, or to the end of the input if that is later.
int64_t PaddedSize(const WindowAxis& axis) {
  return axis.padding +
         std::max(axis.Start(axis.output - 1) + (axis.taps - 1) * axis.dilation + 1, axis.input);
}

Tensor ReadPadded(Workspace& space, const Tensor& input, Window window) {
  const int axes = input.rank - 2;
  Dims sizes = Sizes(input);
  for (int i = 0; i < axes; ++i) sizes[2 + i] = PaddedSize(window.Axis(i, axes));
  if (sizes == Dims(Sizes(input))) return space.Read(input, PTERUN_FLOAT32);
  const Tensor padded = space.Temporary(PTERUN_FLOAT32, sizes);
  if (space.is_planning()) return padded;
  float zero = 0;
  Tensor inside = padded;
  for (int axis = 2; axis < input.rank; ++axis) {
    const int64_t begin = window.Axis(axis - 2, axes).padding, end = begin + input.sizes[axis];
    for (const Tensor& margin :
         {Narrow(inside, axis, 0, begin), Narrow(inside, axis, end, sizes[axis] - end)}) {
      ConvertTensor(margin, DenseTensor(&zero, PTERUN_FLOAT32, {}));
    }
    inside = Narrow(inside, axis, begin, input.sizes[axis]);
  }
  ConvertTensor(inside, input);
  return padded;
}

}  // namespace

bool SuitsPlanes(const Geometry& geometry, const Tensor& input) {
  // With fewer taps than this, turning channels-last images costs more than is gained.
  constexpr int64_t kTapsWorthTurning = 5;
  const Filter& filter = geometry.filter;
  const auto& [z, y, x] = geometry.window;
  const int64_t lanes = simd::Active().lanes;
  if (filter.is_transposed || filter.operands != Operands::kFloat32 || Numel(input) == 0 ||
      (filter.groups > 1 && !filter.is_depthwise())) {
    return false;
  }
  const auto pads_little = [](const WindowAxis& axis) {
    return PaddedSize(axis) <= 3 * axis.input;
  };
  // The exporter writes a batch norm as such a convolution.
  const bool only_scales = filter.is_depthwise() && filter.taps() == 1 && IsDense(input);
  return (filter.outputs() <= lanes / 2 || only_scales) && x.stride == 1 && x.output >= lanes &&
         (IsDense(input) || filter.taps() >= kTapsWorthTurning) && pads_little(z) &&
         pads_little(y) && pads_little(x);
}

void RunOnPlanes(Workspace& space, const Geometry& geometry, const Tensor& input,
                 const Tensor& output, const float* packed, const Epilogue& epilogue) {
  // Of a line, in a task. Several outputs read the same inputs, which must stay in the L1 cache.
  const int64_t most_pixels = geometry.filter.is_depthwise() ? 4096 : 512;
  const Tensor images = ReadPadded(space, input, geometry.window);
  if (space.is_planning()) return;
  const Filter& filter = geometry.filter;
  Window window = geometry.window;
  if (window.IsIdentity())
    window = {
        .z = {}, .y = {}, .x = {.input = window.input_pixels(), .output = window.input_pixels()}};
  const auto& [z, y, x] = window;
  const int64_t outputs = filter.outputs(), plane = geometry.window.output_pixels();
  const int64_t line_stride = PaddedSize(x), slice_stride = line_stride * PaddedSize(y);
  const bool is_depthwise = filter.is_depthwise();
  const int64_t at_once = is_depthwise ? 1 : simd::kMaxPlanes;
  const int64_t width = is_depthwise ? outputs : filter.layout().padded_columns();
  const int64_t pieces = CeilDiv(x.output, most_pixels);
  const auto run = [&](int64_t line, int64_t begin, int64_t end) {
    const int64_t image = line / (z.output * y.output), row = line % (z.output * y.output);
    const float* const corner = Data<float>(images) + image * images.strides[0] + begin +
                                row / y.output * z.stride * slice_stride +
                                row % y.output * y.stride * line_stride;
    for (int64_t first = 0; first < outputs; first += at_once) {
      const int64_t count = std::min(at_once, outputs - first);
      const int64_t at = (image * outputs + first) * plane + row * x.output + begin;
      simd::ActiveLoops().planar[count - 1](
          {.input = corner + (is_depthwise ? first * slice_stride * PaddedSize(z) : 0),
           .counts = {filter.sizes[1], z.taps, y.taps, x.taps},
           .strides = {slice_stride * PaddedSize(z), z.dilation * slice_stride,
                       y.dilation * line_stride, x.dilation},
           .weights = packed + first,
           .channel_weight_stride = width,
           .tap_weight_stride = filter.sizes[1] * width,
           .output = Data<float>(output) + at,
           .plane_stride = plane,
           .pixels = end - begin,
           .factors = epilogue.factors ? epilogue.factors + first : nullptr,
           .bias = epilogue.bias ? epilogue.bias + first : nullptr});
      for (int64_t i = 0; i < count; ++i)
        epilogue.Finish(Data<float>(output), at + i * plane, end - begin);
    }
  };
  const int64_t tasks = input.sizes[0] * z.output * y.output * pieces;
  ParallelRanges(tasks, x.output / pieces * CeilDiv(Product(filter.sizes), 16),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t task = begin; task < end; ++task) {
                     const int64_t piece = task % pieces;
                     run(task / pieces, x.output * piece / pieces, x.output * (piece + 1) / pieces);
                   }
                 });
}

}  // namespace pterun
