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

// The kernel takes every position along the padded plane. Under a stride, or on several short lines
// at once, the wanted ones are picked from a buffer of this size.
constexpr int64_t kPositions = 1024;

// How many lines of the output it takes at once.
int64_t LinesAtOnce(const Window& window) {
  const auto& [z, y, x] = window;
  const bool joins = x.output * x.stride < 4 * simd::Active().lanes && y.stride == 1 &&
                     PaddedSize(x) <= 3 * x.output * x.stride;
  return joins ? std::clamp<int64_t>(kPositions / PaddedSize(x), 1, y.output) : 1;
}

class Planes {
 public:
  Planes(const Geometry& geometry, const Tensor& images, const Tensor& output, const float* packed,
         const Epilogue& epilogue)
      : filter_(geometry.filter),
        window_(geometry.window),
        images_(images),
        output_(Data<float>(output)),
        packed_(packed),
        epilogue_(epilogue) {
    const int64_t pixels = window_.input_pixels();
    if (window_.IsIdentity())
      window_ = {.z = {}, .y = {}, .x = {.input = pixels, .output = pixels}};
    line_stride_ = PaddedSize(window_.x);
    slice_stride_ = line_stride_ * PaddedSize(window_.y);
    plane_stride_ = slice_stride_ * PaddedSize(window_.z);
  }

  void Run() const {
    const auto& [z, y, x] = window_;
    // Several outputs read the same inputs, which must stay in the L1 cache.
    const int64_t most_pixels = x.stride > 1             ? kPositions / x.stride
                                : filter_.is_depthwise() ? 4096
                                                         : 512;
    const int64_t pieces = CeilDiv(x.output, most_pixels);
    const int64_t bands = CeilDiv(y.output, LinesAtOnce(window_));
    const int64_t pixels = y.output / bands * x.output / pieces;
    ParallelRanges(images_.sizes[0] * z.output * bands * pieces,
                   pixels * CeilDiv(Product(filter_.sizes), 16), [&](int64_t begin, int64_t end) {
                     for (int64_t task = begin; task < end; ++task) {
                       RunPatch(task / pieces / bands,
                                PieceOf(y.output, bands, task / pieces % bands),
                                PieceOf(x.output, pieces, task % pieces));
                     }
                   });
  }

 private:
  // The slice is counted through all the images.
  void RunPatch(int64_t slice, Range lines, Range pixels) const {
    const auto& [z, y, x] = window_;
    const int64_t image = slice / z.output, plane = window_.output_pixels();
    const int64_t outputs = filter_.outputs(), each = outputs / filter_.groups;
    const float* const corner = Data<float>(images_) + image * images_.strides[0] +
                                slice % z.output * z.stride * slice_stride_ +
                                lines.first * y.stride * line_stride_ + pixels.first * x.stride;
    const int64_t in_plane = (slice % z.output * y.output + lines.first) * x.output + pixels.first;
    const bool picks = lines.count > 1 || x.stride > 1;
    const int64_t width = filter_.is_depthwise() ? outputs : RoundUp(each, simd::Active().lanes);
    const int64_t tap_weights = filter_.sizes[1] * width;
    const int64_t group_weights = filter_.is_depthwise() ? 1 : filter_.taps() * tap_weights;
    alignas(64) float buffer[simd::kMaxPlanes][kPositions];
    for (int64_t first = 0, count; first < outputs; first += count) {
      const int64_t group = first / each, at = (image * outputs + first) * plane + in_plane;
      count = std::min<int64_t>(simd::kMaxPlanes, each - first % each);
      simd::ActiveLoops().planar[count - 1](
          {.input = corner + group * filter_.sizes[1] * plane_stride_,
           .counts = {filter_.sizes[1], z.taps, y.taps, x.taps},
           .strides = {plane_stride_, z.dilation * slice_stride_, y.dilation * line_stride_,
                       x.dilation},
           .weights = packed_ + group * group_weights + first % each,
           .channel_weight_stride = width,
           .tap_weight_stride = tap_weights,
           .output = picks ? buffer[0] : output_ + at,
           .plane_stride = picks ? kPositions : plane,
           .pixels = (lines.count - 1) * line_stride_ + (pixels.count - 1) * x.stride + 1,
           .factors = epilogue_.factors ? epilogue_.factors + first : nullptr,
           .bias = epilogue_.bias ? epilogue_.bias + first : nullptr});
      for (int64_t i = 0; i < count; ++i) {
        if (picks) Pick(output_ + at + i * plane, buffer[i], lines.count, pixels.count);
        epilogue_.Finish(output_, at + i * plane, lines.count * pixels.count);
      }
    }
  }

  void Pick(float* __restrict to, const float* positions, int64_t lines, int64_t pixels) const {
    const int64_t step = window_.x.stride;
    if (step == 1)
      return simd::ActiveLoops().copy_rows(to, pixels, {positions, lines, pixels, line_stride_});
    for (int64_t line = 0; line < lines; ++line, positions += line_stride_) {
      for (int64_t i = 0; i < pixels; ++i) *to++ = positions[i * step];
    }
  }

  const Filter& filter_;
  Window window_;
  const Tensor& images_;
  float* const output_;
  const float* const packed_;
  const Epilogue& epilogue_;
  int64_t line_stride_, slice_stride_, plane_stride_;  // Of the padded input.
};

}  // namespace

bool SuitsPlanes(const Geometry& geometry, const Tensor& input) {
  // With fewer taps than this, turning channels-last images costs more than is gained.
  constexpr int64_t kTapsWorthTurning = 5;
  const Filter& filter = geometry.filter;
  const auto& [z, y, x] = geometry.window;
  const int64_t lanes = simd::Active().lanes;
  const auto pads_little = [](const WindowAxis& axis) {
    return PaddedSize(axis) <= 3 * axis.input;
  };
  if (filter.is_transposed || filter.operands != Operands::kFloat32 || Numel(input) == 0 ||
      (filter.goes_across_groups() && !filter.is_depthwise()) || x.stride > lanes ||
      !pads_little(z) || !pads_little(y) || !pads_little(x) ||
      !(IsDense(input) || filter.taps() >= kTapsWorthTurning * x.stride * y.stride)) {
    return false;
  }
  const int64_t lines = LinesAtOnce(geometry.window);
  if (lines * x.output * x.stride < lanes) return false;
  // The exporter writes a batch norm as such a convolution.
  if (filter.is_depthwise() && filter.taps() == 1 && x.stride == 1 && x.output >= lanes)
    return true;
  // Channels-last, each pixel would take one vector for these.
  const int64_t outputs = filter.outputs() / (filter.is_depthwise() ? 1 : filter.groups);
  if (x.stride == 1 && x.output >= lanes) return outputs <= lanes / 2;
  const int64_t positions = lines > 1 ? PaddedSize(x) : x.output * x.stride;
  return outputs <= lanes / 2 && 8 * outputs * positions <= 5 * lanes * x.output;
}

void RunOnPlanes(Workspace& space, const Geometry& geometry, const Tensor& input,
                 const Tensor& output, const float* packed, const Epilogue& epilogue) {
  const Tensor images = ReadPadded(space, input, geometry.window);
  if (!space.is_planning()) Planes(geometry, images, output, packed, epilogue).Run();
}

}  // namespace pterun
