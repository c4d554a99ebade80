#include "kernels/engines/planar_convolution.h"

#include "kernels/simd/loops.h"
#include "runtime/support/parallel.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// Under a stride, the pixels that are a stride apart are a phase of the axis. A tap then finds the
// pixels of neighbouring outputs side by side. An axis has a stride or a dilation, but not both.
int64_t CountPhases(const WindowAxis& axis) { return std::min(axis.stride, axis.taps); }
int64_t PhaseSize(const WindowAxis& axis) {
  return axis.output + (axis.taps - 1) * axis.dilation / axis.stride;
}

void CopyPhase(Tensor to, Tensor from, Window window, int64_t phase) {
  float zero = 0;
  for (int axis = to.rank - 1; axis >= 2; --axis) {
    const WindowAxis& along = window.Axis(axis - 2, to.rank - 2);
    const int64_t start = phase % CountPhases(along) - along.padding, size = to.sizes[axis];
    phase /= CountPhases(along);
    const auto reaching = [&](int64_t pixel) {
      return std::min(CeilDiv(std::max<int64_t>(pixel - start, 0), along.stride), size);
    };
    const int64_t begin = reaching(0), end = reaching(along.input);
    for (const Tensor& margin : {Narrow(to, axis, 0, begin), Narrow(to, axis, end, size - end)}) {
      if (Numel(margin) > 0) ConvertTensor(margin, DenseTensor(&zero, PTERUN_FLOAT32, {}));
    }
    if (begin == end) return;
    to = Narrow(to, axis, begin, end - begin);
    from = Narrow(from, axis, start + begin * along.stride, end - begin);
    from.strides[axis] *= along.stride;
  }
  ConvertTensor(to, from);
}

// As [phase, image, channel, pixels...], with their padding.
const float* ReadPhases(Workspace& space, const Tensor& input, Window window) {
  const int axes = input.rank - 2;
  Dims sizes = Sizes(input);
  int64_t phases = 1;
  bool lies_so = true;
  for (int i = 0; i < axes; ++i) {
    const WindowAxis& axis = window.Axis(i, axes);
    sizes[2 + i] = PhaseSize(axis);
    phases *= CountPhases(axis);
    lies_so &= axis.stride == 1 && sizes[2 + i] == axis.input;
  }
  if (lies_so) return Data<float>(space.Read(input, PTERUN_FLOAT32));
  const int64_t each = CheckedProduct(sizes);
  float* const all = space.Take<float>(CheckedProduct(Dims{phases, each}));
  for (int64_t phase = 0; !space.is_planning() && phase < phases; ++phase) {
    CopyPhase(DenseTensor(all + phase * each, PTERUN_FLOAT32, sizes), input, window, phase);
  }
  return all;
}

// On several short lines at once, the kernel also takes the positions between them. The wanted ones
// are picked from a buffer of this size.
constexpr int64_t kPositions = 1024;

// How many lines of the output it takes at once.
int64_t LinesAtOnce(const Window& window) {
  const auto& [z, y, x] = window;
  const bool joins = x.output < 4 * simd::Active().lanes && PhaseSize(x) <= 3 * x.output;
  return joins ? std::clamp<int64_t>(kPositions / PhaseSize(x), 1, y.output) : 1;
}

class Planes {
 public:
  Planes(const Geometry& geometry, const float* phases, int64_t* taps, const Tensor& output,
         const float* packed, const Epilogue& epilogue)
      : filter_(geometry.filter),
        layout_(filter_.layout()),
        window_(geometry.window),
        images_(output.sizes[0]),
        phases_(phases),
        taps_(taps, filter_.taps()),
        output_(Data<float>(output)),
        packed_(packed),
        epilogue_(epilogue) {
    const int64_t pixels = window_.input_pixels();
    if (window_.IsIdentity())
      window_ = {.z = {}, .y = {}, .x = {.input = pixels, .output = pixels}};
    line_stride_ = PhaseSize(window_.x);
    slice_stride_ = line_stride_ * PhaseSize(window_.y);
    plane_stride_ = slice_stride_ * PhaseSize(window_.z);
    PlaceTaps(taps);
  }

  void Run() const {
    const auto& [z, y, x] = window_;
    // Several outputs read the same inputs, which must stay in the L1 cache.
    const int64_t pieces = CeilDiv(x.output, filter_.is_depthwise() ? 4096 : 512);
    const int64_t bands = CeilDiv(y.output, LinesAtOnce(window_));
    const int64_t pixels = y.output / bands * x.output / pieces;
    ParallelRanges(images_ * z.output * bands * pieces,
                   pixels * CeilDiv(Product(filter_.sizes), 16), [&](int64_t begin, int64_t end) {
                     for (int64_t task = begin; task < end; ++task) {
                       RunPatch(task / pieces / bands,
                                PieceOf(y.output, bands, task / pieces % bands),
                                PieceOf(x.output, pieces, task % pieces));
                     }
                   });
  }

 private:
  void PlaceTaps(int64_t* taps) const {
    int64_t count = 1, phase_stride = images_ * filter_.inputs() * plane_stride_;
    taps[0] = 0;
    for (const auto& [axis, stride] : {std::pair{window_.x, int64_t{1}},
                                       {window_.y, line_stride_},
                                       {window_.z, slice_stride_}}) {
      for (int64_t tap = 1; tap < axis.taps; ++tap) {
        const int64_t offset =
            tap % axis.stride * phase_stride + tap * axis.dilation / axis.stride * stride;
        for (int64_t i = 0; i < count; ++i) taps[tap * count + i] = taps[i] + offset;
      }
      count *= axis.taps;
      phase_stride *= CountPhases(axis);
    }
  }

  // The slice is counted through all the images.
  void RunPatch(int64_t slice, Range lines, Range pixels) const {
    const auto& [z, y, x] = window_;
    const int64_t image = slice / z.output, plane = window_.output_pixels();
    const int64_t outputs = filter_.outputs(), each = outputs / filter_.groups;
    const float* const corner = phases_ + image * filter_.inputs() * plane_stride_ +
                                slice % z.output * slice_stride_ + lines.first * line_stride_ +
                                pixels.first;
    const int64_t in_plane = (slice % z.output * y.output + lines.first) * x.output + pixels.first;
    const bool picks = lines.count > 1 && line_stride_ > pixels.count;
    const int64_t panel_width = layout_.PanelAt(0, 0).width;
    alignas(64) float buffer[simd::kMaxPlanes][kPositions];
    for (int64_t first = 0, count; first < outputs; first += count) {
      const int64_t group = first / each, at = (image * outputs + first) * plane + in_plane;
      const int64_t column = first - group * each;
      const PackedLayout::Panel panel = filter_.goes_across_groups()
                                            ? PackedLayout::Panel{0, outputs, outputs, group * each}
                                            : layout_.PanelAt(group, column / panel_width);
      count = std::min<int64_t>(simd::kMaxPlanes, each - column);
      simd::ActiveLoops().planar[count - 1](
          {.input = corner + group * filter_.sizes[1] * plane_stride_,
           .channels = filter_.sizes[1],
           .channel_stride = plane_stride_,
           .taps = taps_,
           .weights = packed_ + panel.offset + column - panel.first_column,
           .channel_weight_stride = panel.width,
           .tap_weight_stride = filter_.sizes[1] * panel.width,
           .output = picks ? buffer[0] : output_ + at,
           .plane_stride = picks ? kPositions : plane,
           .pixels = (lines.count - 1) * line_stride_ + pixels.count,
           .factors = epilogue_.factors ? epilogue_.factors + first : nullptr,
           .bias = epilogue_.bias ? epilogue_.bias + first : nullptr});
      for (int64_t i = 0; i < count; ++i) {
        if (picks) {
          simd::ActiveLoops().copy_rows(output_ + at + i * plane, pixels.count,
                                        {buffer[i], lines.count, pixels.count, line_stride_});
        }
        epilogue_.Finish(output_, at + i * plane, lines.count * pixels.count);
      }
    }
  }

  const Filter& filter_;
  const PackedLayout layout_;
  Window window_;
  const int64_t images_;
  const float* const phases_;
  const std::span<const int64_t> taps_;
  float* const output_;
  const float* const packed_;
  const Epilogue& epilogue_;
  int64_t line_stride_, slice_stride_, plane_stride_;  // Of a phase.
};

}  // namespace

bool SuitsPlanes(const Geometry& geometry, const Tensor& input) {
  // With fewer taps than this, turning channels-last images costs more than is gained.
  constexpr int64_t kTapsWorthTurning = 5;
  const Filter& filter = geometry.filter;
  const auto& [z, y, x] = geometry.window;
  const int64_t lanes = simd::Active().lanes;
  const auto has_phases = [](const WindowAxis& axis) {
    return (axis.stride == 1 || axis.dilation == 1) &&
           CountPhases(axis) * PhaseSize(axis) <= 3 * axis.input;
  };
  if (filter.is_transposed || filter.operands != Operands::kFloat32 || Numel(input) == 0 ||
      !has_phases(z) || !has_phases(y) || !has_phases(x) ||
      !(IsDense(input) || filter.taps() >= kTapsWorthTurning * x.stride * y.stride)) {
    return false;
  }
  const int64_t lines = LinesAtOnce(geometry.window), run = (lines - 1) * PhaseSize(x) + x.output;
  if (run < lanes) return false;
  // The exporter writes a batch norm as such a convolution.
  if (filter.is_depthwise() && filter.taps() == 1 && x.stride == 1 && x.output >= lanes)
    return true;
  // What share of the lanes has work, each way. Any of these costs about a quarter more: a lone
  // vector for each pixel, copying phases, and copying many channels.
  const auto share = [&](int64_t used, int64_t spanned) {
    return double(used) / double(CeilDiv(spanned, lanes) * lanes);
  };
  constexpr double kLoss = 0.75;
  const double on_planes =
      share(lines * x.output, run) * (x.stride > 1 ? kLoss : 1) * (filter.sizes[1] > 8 ? kLoss : 1);
  const bool is_across = filter.goes_across_groups();
  const bool has_thin_groups =
      filter.groups > 1 && !filter.is_depthwise() && (is_across || filter.sizes[1] <= 2);
  if (has_thin_groups && IsDense(input) && on_planes > kLoss) return true;
  const int64_t outputs = filter.outputs() / (is_across ? 1 : filter.groups);
  return outputs < std::min<int64_t>(2 * lanes, 16) &&
         share(outputs, outputs) * (outputs <= lanes ? kLoss : 1) < on_planes;
}

void RunOnPlanes(Workspace& space, const Geometry& geometry, const Tensor& input,
                 const Tensor& output, const float* packed, const Epilogue& epilogue) {
  int64_t* const taps = space.Take<int64_t>(geometry.filter.taps());
  const float* const phases = ReadPhases(space, input, geometry.window);
  if (!space.is_planning()) Planes(geometry, phases, taps, output, packed, epilogue).Run();
}

}  // namespace pterun
