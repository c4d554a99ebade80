#include "kernels/engines/depthwise.h"

#include "kernels/simd/loops.h"
#include "runtime/support/parallel.h"

namespace pterun {
namespace {

constexpr Epilogue kNoEpilogue;
// More would be too many streams for the CPU to fetch ahead.
constexpr int64_t kMostLines = 4;

template <typename Element>
const simd::DepthwiseKernels<Element>& KernelsFor() {
  if constexpr (std::same_as<Element, float>) {
    return simd::Active().depthwise;
  } else {
    return simd::Active().depthwise_int8;
  }
}

template <typename Element>
void Run(const Depthwise& job, const simd::DepthwiseRun<Element>& run) {
  if constexpr (std::same_as<Element, float>) {
    if (job.group_outputs > 1) {
      return simd::ActiveLoops().narrow_groups(run, job.group_inputs, job.group_outputs);
    }
  }
  KernelsFor<Element>().run(run);
}

// The pixels from `begin` to `end` of a line of output, or of several lines of one plane.
struct Part {
  int64_t line;
  int64_t lines;
  int64_t begin;
  int64_t end;
};

// The taps along a line that the next pass takes, of those that are left.
int64_t TapsOfAPass(int64_t left) {
  constexpr int64_t kOfFew[] = {0, 1, 1, 3, 4, 5, 3, 7, 4, 5};
  return left < std::ssize(kOfFew) ? kOfFew[left] : 7;
}

bool HasUsualWindow(const Depthwise& job) {
  const auto& [z, y, x] = job.window;
  const bool has_phases = x.dilation > 1 || y.dilation > 1;
  // A phase must fill most of a block of pixels.
  if (job.group_outputs > 1 || x.output <= (has_phases ? 5 * x.dilation : 2) || x.stride > 2 ||
      (has_phases && (x.stride > 1 || y.stride > 1))) {
    return false;
  }
  if (x.taps == 3 || x.taps == 5 || x.taps == 7) return true;
  // On a long signal, one pass beats several: few of its pixels are near an end.
  const bool is_long_signal = y.taps == 1 && x.output > 8 * x.taps && x.taps > 7;
  return job.dtype == PTERUN_FLOAT32 && x.stride == 1 && x.taps * y.taps > 2 && !is_long_signal;
}

// One phase of an axis under its dilation.
struct Phase {
  // That of the pixel under this tap of an output position.
  Phase(const WindowAxis& axis, int64_t position, int64_t tap) {
    const int64_t start = axis.Start(position) + tap * axis.dilation, step = axis.dilation;
    if (step == 1) {
      first = start, size = axis.input;
      return;
    }
    offset = (start % step + step) % step;
    first = (start - offset) / step;
    size = CeilDiv(std::max<int64_t>(axis.input - offset, 0), step);
    if (size == 0) offset = 0;
  }

  int64_t offset = 0;  // Of its first pixel, in the whole axis.
  int64_t first;       // Where that tap lies in it.
  int64_t size;
};

// Calls visit(run) for each plane of taps, with its corner and its whole window. Each adds to the
// sums so far, and the last finishes them.
template <typename Element, typename Visit>
void ForEachPlane(const Depthwise& job, const Part& part, const float* packed,
                  const Epilogue& epilogue, const Visit& visit) {
  const auto& [z, y, x] = job.window;
  const int64_t channels = job.channels, tap_weights = channels * job.group_inputs;
  const int64_t inputs = job.group_outputs == 1 ? channels : tap_weights / job.group_outputs;
  const int64_t output_z = part.line / y.output % z.output;
  const auto planes = z.Inside(output_z);
  const int64_t front =
      part.line / y.output / z.output * z.input + z.Start(output_z) + planes.first * z.dilation;
  const int64_t at = (part.line * x.output + part.begin) * channels;
  for (int64_t plane = 0; plane == 0 || plane < planes.count; ++plane) {
    const int64_t corner = planes.count ? (front + plane * z.dilation) * y.input * x.input : 0;
    const Epilogue& finish = plane + 1 >= planes.count ? epilogue : kNoEpilogue;
    visit(simd::DepthwiseRun<Element>{
        .input = static_cast<const Element*>(job.input) + corner * inputs,
        .weights = packed + (planes.first + plane) * y.taps * x.taps * tap_weights,
        .channels = channels,
        .pixels = part.end - part.begin,
        .pixel_stride = x.stride * inputs,
        .tap_rows = planes.count ? y.taps : 0,
        .tap_columns = x.taps,
        .tap_row_stride = y.dilation * x.input * inputs,
        .tap_column_stride = x.dilation * inputs,
        .weight_row_stride = x.taps * tap_weights,
        .output = static_cast<Element*>(job.output) + at,
        .output_stride = channels,
        .accumulates = plane > 0,
        .factors = finish.factors,
        .bias = finish.bias,
        .residual = finish.residual ? finish.residual + at : nullptr,
        .min = finish.min,
        .max = finish.max,
        .zero_point = job.zero_point});
  }
}

// Cuts a part of one line into runs of pixels that have the same taps inside the image.
template <typename Element>
void RunInPieces(const Depthwise& job, const Part& part, const float* packed,
                 const Epilogue& epilogue) {
  const WindowAxis &y = job.window.y, &x = job.window.x;
  const auto rows = y.Inside(part.line % y.output);
  const int64_t top = y.Start(part.line % y.output) + rows.first * y.dilation;
  for (int64_t first = part.begin, end; first < part.end; first = end) {
    const auto columns = x.Inside(first);
    // Those that have all their taps are one run, up to the last that does.
    end = std::min(1 + (columns.count < x.taps ? first : x.LastInside()), part.end);
    while (end < part.end && x.Inside(end) == columns) ++end;
    const int64_t corner = top * x.input + x.Start(first) + columns.first * x.dilation;
    ForEachPlane<Element>(job, {part.line, 1, first, end}, packed, epilogue, [&](auto run) {
      run.tap_rows = run.tap_rows > 0 && columns.count > 0 ? rows.count : 0;
      run.tap_columns = columns.count;
      if (run.tap_rows > 0) run.input += corner * (run.pixel_stride / x.stride);
      run.weights += (rows.first * x.taps + columns.first) * job.channels * job.group_inputs;
      Run(job, run);
    });
  }
}

// Takes the part's pixels from (dy, dx) on that are a dilation apart. A wide window takes several
// passes, each of which adds to the sums so far.
template <typename Element>
void RunBand(const Depthwise& job, const Part& part, const simd::DepthwiseRun<Element>& whole,
             int64_t dy, int64_t dx) {
  const WindowAxis &y = job.window.y, &x = job.window.x;
  const int64_t channels = job.channels, at = (dy * x.output + dx) * channels;
  const Phase rows(y, part.line % y.output + dy, 0);
  for (int64_t tap = 0, taps; tap < x.taps; tap += taps) {
    taps = TapsOfAPass(x.taps - tap);
    const Phase columns(x, part.begin + dx, tap);
    simd::DepthwiseBand<Element> band{whole,
                                      {columns.first, columns.size},
                                      {rows.first, rows.size},
                                      CeilDiv(part.lines - dy, y.dilation),
                                      y.stride,
                                      y.dilation * x.output * channels};
    band.input += (rows.offset * x.input + columns.offset) * channels;
    band.weights += tap * channels;
    band.pixels = CeilDiv(whole.pixels - dx, x.dilation);
    band.output += at;
    band.output_stride *= x.dilation;
    band.accumulates |= tap > 0;
    if (band.residual) band.residual += at;
    if (tap + taps < x.taps) {
      band.factors = band.bias = band.residual = nullptr;
      band.min = -INFINITY, band.max = INFINITY;
    }
    KernelsFor<Element>().band[taps - 1][x.stride - 1](band);
  }
}

template <typename Element>
void RunPart(const Depthwise& job, const Part& part, const float* packed,
             const Epilogue& epilogue) {
  const WindowAxis &y = job.window.y, &x = job.window.x;
  const int64_t line_stride = x.output * job.channels;
  if (HasUsualWindow(job)) {
    ForEachPlane<Element>(job, part, packed, epilogue, [&](const auto& run) {
      for (int64_t dy = 0; dy < std::min(y.dilation, part.lines); ++dy) {
        for (int64_t dx = 0; dx < std::min(x.dilation, run.pixels); ++dx) {
          RunBand(job, part, run, dy, dx);
        }
      }
    });
  } else {
    RunInPieces<Element>(job, part, packed, epilogue);
  }
  if constexpr (std::same_as<Element, float>) {
    epilogue.Activate(
        static_cast<float*>(job.output) + part.line * line_stride + part.begin * job.channels,
        (part.end - part.begin) * job.channels, part.lines, line_stride);
  }
}

}  // namespace

void RunDepthwise(const Depthwise& job, const float* weights, const Epilogue& epilogue) {
  if (job.window.IsColumn()) {
    const Window line = job.window.Turned();
    return RunDepthwise({line, job.images, job.channels, job.dtype, job.input, job.output,
                         job.zero_point, job.group_inputs, job.group_outputs},
                        weights, epilogue);
  }
  const auto run = job.dtype == PTERUN_INT8 ? RunPart<int8_t> : RunPart<float>;
  const int64_t height = job.window.y.output, lines = job.images * job.window.z.output * height;
  const int64_t width = job.window.x.output;
  if (lines * width == 0) return;
  // The pool's unit of cost is about what a 3 x 3 window takes for one element.
  const int64_t pixel_cost = job.channels * CeilDiv(job.window.taps() * job.group_inputs, 9);
  // Lines go together, or are cut, as far as each thread still gets two tasks.
  const int64_t threads = pterun_get_available_threads(), tasks = threads == 1 ? 1 : 2 * threads;
  const int64_t pieces = std::min(CeilDiv(tasks, lines), width);
  const int64_t together =
      HasUsualWindow(job)
          ? std::clamp<int64_t>(lines / tasks, 1, kMostLines * job.window.y.dilation)
          : 1;
  const int64_t bands = CeilDiv(height, together), cost = together * width * pixel_cost / pieces;
  ParallelRanges(lines / height * bands * pieces, cost, [&](int64_t begin, int64_t end) {
    for (int64_t band = begin / pieces; band * pieces < end; ++band) {
      const int64_t first = std::max<int64_t>(begin - band * pieces, 0);
      const int64_t last = std::min(end - band * pieces, pieces);
      const int64_t top = height * (band % bands) / bands,
                    bottom = height * (band % bands + 1) / bands;
      run(job,
          {band / bands * height + top, bottom - top, width * first / pieces,
           width * last / pieces},
          weights, epilogue);
    }
  });
}

}  // namespace pterun
