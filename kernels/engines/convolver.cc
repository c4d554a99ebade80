#include "kernels/engines/convolver.h"

#include <bit>

#include "kernels/engines/depthwise.h"
#include "kernels/engines/plain_convolution.h"
#include "kernels/engines/tiling_convolution.h"
#include "kernels/engines/transposed_convolution.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// Of channels-last images.
int64_t PixelStride(const Tensor& images) {
  for (int axis = images.rank - 1; axis >= 0; --axis) {
    if (axis != 1 && images.sizes[axis] > 1) return images.strides[axis];
  }
  return images.sizes[1];
}

bool ArePlanes(const Tensor& images) {
  return Numel(images) > 0 && IsDense(images) && !IsDense(images, ChannelsLast(images.rank));
}

void StartFromBias(const Tensor& output, const void* bias) {
  if (!bias) return FillWithZeros(output);
  Dims strides = Dims::Filled(output.rank, 0);
  strides[1] = 1;
  ConvertTensor(output,
                StridedTensor(const_cast<void*>(bias), output.dtype, Sizes(output), strides));
}

// With so few channels a tap is mostly overhead, and a line of the window had better be one deep
// tap. It cannot be beside the image, so where that is common the padding is written out.
bool PadsLines(const Convolver& job) {
  constexpr int64_t kShallow = 8, kFewestTaps = 4, kTile = simd::kMaxTileRows;
  const WindowAxis& x = job.window.x;
  const int64_t span = (x.output - 1) * x.stride + x.taps;
  return job.filter.groups == 1 && job.filter.inputs() <= kShallow &&
         job.filter.operands == Operands::kFloat32 && x.dilation == 1 && x.taps >= kFewestTaps &&
         x.padding > 0 && x.output < 4 * (kTile + x.padding / x.stride) &&
         std::max(span, x.padding + x.input) <= 8 * x.input && (x.taps > 7 || x.output < 5);
}

void RunOnPaddedLines(Workspace& space, const Convolver& job, const float* packed,
                      const Epilogue& epilogue) {
  Window window = job.window;
  WindowAxis& x = window.x;
  const int last = job.input.rank - 1;
  const int64_t before = std::exchange(x.padding, 0), width = x.input;
  Dims sizes = Sizes(job.input);
  sizes[last] = x.input = std::max((x.output - 1) * x.stride + x.taps, before + width);
  const Tensor padded = space.Temporary(PTERUN_FLOAT32, sizes, ChannelsLast(sizes.size()));
  if (!space.is_planning()) {
    FillWithZeros(padded);
    ConvertTensor(Narrow(padded, last, before, width), job.input);
  }
  Convolver{job.filter, window, padded, job.output}.RunPacked(space, packed, epilogue);
}

}  // namespace

Filter::Filter(const Dims& sizes, int64_t groups, bool is_transposed, bool allows_bfloat16)
    : sizes(sizes),
      groups(groups),
      is_transposed(is_transposed),
      operands(FloatOperands(allows_bfloat16 && !is_transposed)) {
  CheckedProduct(sizes);
  if (axes() < 1 || axes() > 3 || taps() == 0 || groups < 1 || sizes[0] < groups ||
      sizes[0] % groups != 0) {
    Fail("a weight of shape ", sizes, " cannot be a filter in ", groups, " groups");
  }
}

bool Filter::goes_across_groups() const {
  const int64_t each = sizes[0] / groups;
  return is_depthwise() || (groups > 1 && !is_transposed && std::has_single_bit(uint64_t(each)) &&
                            each < simd::Active().lanes && sizes[1] <= each);
}

PackedLayout Filter::layout() const {
  if (is_transposed) return {groups, 1, sizes[0] / groups, taps() * sizes[1]};
  return {groups, taps(), sizes[1], sizes[0] / groups, operands};
}

void Filter::Pack(Workspace& space, float* packed, const Tensor& weight) const {
  const Dims order = is_transposed ? ChannelsLast(weight.rank) : Dims();
  const float* from = Data<float>(space.Read(weight, PTERUN_FLOAT32, order));
  if (space.is_planning() || Numel(weight) == 0) return;
  const int64_t count = taps(), per_channel = sizes[1] * count;
  const int64_t per_group = sizes[0] / groups * per_channel;
  if (goes_across_groups()) {
    for (int64_t channel = 0; channel < sizes[0]; ++channel) {
      for (int64_t i = 0; i < per_channel; ++i) {
        packed[(i % count * sizes[1] + i / count) * sizes[0] + channel] = *from++;
      }
    }
  } else if (is_transposed) {
    layout().Pack(packed, {from, per_group, 0, per_channel, 1});
  } else {
    layout().Pack(packed, {from, per_group, 1, count, per_channel});
  }
}

Geometry::Geometry(const Call& call, const Tensor& input, const Dims& weight_sizes, size_t first,
                   Options options)
    : filter(weight_sizes, call[first + kGroups].integer(), call[first + kTransposed].boolean(),
             options.allows_bfloat16),
      output_sizes(Sizes(input)),
      order(ChannelsLast(input.rank)) {
  const int axes = filter.axes();
  if (input.rank != axes + 2 || input.sizes[1] != filter.inputs()) {
    Fail("shape ", Sizes(input), " does not fit a weight of shape ", filter.sizes, " in ",
         filter.groups, " groups");
  }
  output_sizes[1] = filter.inputs() == 0 ? 0 : filter.outputs();  // As PyTorch has it.
  const Argument padding = call[first + kPadding];
  const int amounts =
      options.may_pad_unevenly && !filter.is_transposed && padding.count() == size_t(2 * axes)
          ? 2 * axes
          : axes;
  for (int i = 0; i < axes; ++i) {
    WindowAxis& axis = window.Axis(i, axes);
    axis = {.input = input.sizes[2 + i],
            .taps = filter.sizes[2 + i],
            .stride = PerAxis(call[first + kStride], i, axes),
            .padding = PerAxis(padding, i, amounts),
            .dilation = PerAxis(call[first + kDilation], i, axes),
            .output = input.sizes[2 + i]};
    if (filter.is_transposed) {
      axis.ResolveTransposed(PerAxis(call[first + kOutputPadding], i, axes));
    } else {
      axis.Resolve(PerAxis(padding, amounts - axes + i, amounts), false);
    }
    output_sizes[2 + i] = filter.is_transposed ? axis.input : axis.output;
  }
}

Tensor Geometry::ReadImages(Workspace& space, const Tensor& input) const {
  const int64_t stride = PixelStride(input);
  Tensor whole = input;
  whole.sizes[1] = stride;
  const bool is_slice = input.dtype == PTERUN_FLOAT32 && stride > input.sizes[1] &&
                        input.strides[1] == 1 && IsDense(whole, order);
  const bool takes_slices = !filter.is_transposed && !filter.goes_across_groups() &&
                            filter.operands == Operands::kFloat32;
  return is_slice && takes_slices ? input : space.Read(input, PTERUN_FLOAT32, order);
}

bool Geometry::CanReadPlanes(const Tensor& input) const {
  return input.dtype == PTERUN_FLOAT32 && !filter.is_transposed && ArePlanes(input) &&
         TakesPlanes(filter.layout(), window);
}

int64_t Convolver::pixel_stride() const { return PixelStride(input); }

void Convolver::Run(Workspace& space, const Tensor& weight, const void* bias) const {
  if (input.dtype == PTERUN_FLOAT32) {
    float* packed = space.Take<float>(filter.packed_words());
    filter.Pack(space, packed, weight);
    return RunPacked(space, packed, {.bias = static_cast<const float*>(bias)});
  }
  if (!space.is_planning() && Numel(output) > 0) StartFromBias(output, bias);
  AddPlainConvolution(space, *this, weight);
}

void Convolver::RunPacked(Workspace& space, const float* packed, const Epilogue& epilogue) const {
  if (Numel(output) == 0) return;
  if (TilesItsOutput(*this)) return RunTiling(space, *this, packed, epilogue);
  if (filter.is_transposed || Numel(input) == 0) {
    float* const products = space.Take<float>(Numel(input) ? CountTransposedProducts(*this) : 0);
    if (space.is_planning()) return;
    StartFromBias(output, epilogue.bias);
    if (Numel(input) > 0) AddTransposed(*this, packed, products);
    return epilogue.Finish(output);
  }
  if (filter.goes_across_groups()) {
    if (space.is_planning()) return;
    return RunDepthwise({.window = window,
                         .images = input.sizes[0],
                         .channels = filter.outputs(),
                         .dtype = input.dtype,
                         .input = input.data,
                         .output = output.data,
                         .group_inputs = int(filter.sizes[1]),
                         .group_outputs = int(filter.outputs() / filter.groups)},
                        packed, epilogue);
  }
  if (PadsLines(*this)) return RunOnPaddedLines(space, *this, packed, epilogue);
  const PackedLayout layout = filter.layout();
  const WordRows groups =
      ReadFor(space, layout, Data<float>(input), Numel(input) / layout.depth, layout.depth);
  if (space.is_planning()) return;
  const bool are_planes = ArePlanes(input);
  // A chain is slow on rows that end in a part of a vector, and groups give it one each.
  const bool activates_later = filter.groups > 1 && layout.columns % simd::Active().lanes != 0;
  Epilogue at_once = epilogue;
  if (activates_later) at_once.activation = {};
  Multiply({.layout = layout,
            .b = packed,
            .rows = input.sizes[0] * window.output_pixels(),
            .a = groups.data,
            .a_stride = layout.operands == Operands::kFloat32 && !are_planes
                            ? pixel_stride()
                            : filter.groups * groups.stride,
            .a_batch_stride = groups.stride,
            .a_plane_stride = are_planes ? window.input_pixels() : 0,
            .window = window.IsIdentity() ? nullptr : &window,
            .c = Data<float>(output),
            .c_stride = filter.outputs(),
            .c_batch_stride = filter.outputs() / filter.groups,
            .epilogue = at_once});
  if (activates_later && !epilogue.activation.empty()) {
    Epilogue{.activation = epilogue.activation}.Finish(output);
  }
}

}  // namespace pterun
