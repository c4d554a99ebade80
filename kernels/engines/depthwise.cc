#include "kernels/engines/depthwise.h"

#include "kernels/simd/loops.h"
#include "runtime/support/parallel.h"

namespace pterun {
namespace {

constexpr Epilogue kNoEpilogue;

void Run(const Depthwise& job, const simd::DepthwiseRun<float>& run) {
  if (job.group_outputs == 1) return simd::Active().depthwise(run);
  simd::ActiveLoops().narrow_groups(run, job.group_inputs, job.group_outputs);
}
void Run(const Depthwise&, const simd::DepthwiseRun<int8_t>& run) {
  simd::Active().depthwise_int8(run);
}

// Cuts a part of a line of output into runs of pixels that have the same taps inside the image.
// Each plane of taps adds to the sums so far, and the last finishes them.
template <typename Element>
void RunLine(const Depthwise& job, int64_t line, int64_t begin_x, int64_t end_x,
             const float* packed, const Epilogue& epilogue) {
  const auto& [z, y, x] = job.window;
  const int64_t channels = job.channels, tap_weights = channels * job.group_inputs;
  const int64_t inputs = job.group_outputs == 1 ? channels : tap_weights / job.group_outputs;
  const int64_t output_y = line % y.output, output_z = line / y.output % z.output;
  const auto planes = z.Inside(output_z), rows = y.Inside(output_y);
  const int64_t front =
      line / y.output / z.output * z.input + z.Start(output_z) + planes.first * z.dilation;
  const int64_t top = front * y.input + y.Start(output_y) + rows.first * y.dilation;
  const int64_t last_plane = std::max<int64_t>(planes.count - 1, 0);
  for (int64_t first = begin_x, end; first < end_x; first = end) {
    const auto columns = x.Inside(first);
    // Those that have all their taps are one run, up to the last that does.
    end = std::min(1 + (columns.count < x.taps ? first : x.LastInside()), end_x);
    while (end < end_x && x.Inside(end) == columns) ++end;
    const bool has_taps = planes.count > 0 && rows.count > 0 && columns.count > 0;
    const int64_t at = (line * x.output + first) * channels;
    Element* const output = static_cast<Element*>(job.output) + at;
    for (int64_t plane = 0; plane <= last_plane; ++plane) {
      const int64_t corner = (top + plane * z.dilation * y.input) * x.input + x.Start(first) +
                             columns.first * x.dilation;
      const int64_t tap = ((planes.first + plane) * y.taps + rows.first) * x.taps + columns.first;
      const Epilogue& finish = plane == last_plane ? epilogue : kNoEpilogue;
      Run(job,
          simd::DepthwiseRun<Element>{
              .input = static_cast<const Element*>(job.input) + (has_taps ? corner : 0) * inputs,
              .weights = packed + tap * tap_weights,
              .channels = channels,
              .pixels = end - first,
              .pixel_stride = x.stride * inputs,
              .tap_rows = has_taps ? rows.count : 0,
              .tap_columns = columns.count,
              .tap_row_stride = y.dilation * x.input * inputs,
              .tap_column_stride = x.dilation * inputs,
              .weight_row_stride = x.taps * tap_weights,
              .output = output,
              .accumulates = plane > 0,
              .factors = finish.factors,
              .bias = finish.bias,
              .residual = finish.residual ? finish.residual + at : nullptr,
              .min = finish.min,
              .max = finish.max,
              .zero_point = job.zero_point});
    }
  }
  if constexpr (std::same_as<Element, float>) {
    epilogue.Activate(static_cast<float*>(job.output) + (line * x.output + begin_x) * channels,
                      (end_x - begin_x) * channels);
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
  const auto run = job.dtype == PTERUN_INT8 ? RunLine<int8_t> : RunLine<float>;
  const int64_t lines = job.images * job.window.z.output * job.window.y.output;
  const int64_t width = job.window.x.output;
  if (lines * width == 0) return;
  // The pool's unit of cost is about what a 3 x 3 window takes for one element.
  const int64_t pixel_cost = job.channels * CeilDiv(job.window.taps() * job.group_inputs, 9);
  // Lines are cut only if they are too few to give each thread two tasks.
  const int64_t threads = pterun_get_available_threads();
  const int64_t parts = threads == 1 ? 1 : std::min(CeilDiv(2 * threads, lines), width);
  ParallelRanges(lines * parts, width * pixel_cost / parts, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin / parts; line * parts < end; ++line) {
      const int64_t first = std::max<int64_t>(begin - line * parts, 0);
      const int64_t last = std::min(end - line * parts, parts);
      run(job, line, width * first / parts, width * last / parts, weights, epilogue);
    }
  });
}

}  // namespace pterun
