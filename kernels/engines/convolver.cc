#include "kernels/engines/convolver.h"

#include "kernels/core/shapes.h"
#include "runtime/support/parallel.h"

namespace pterun {
namespace {

// Pixels are numbered through the whole batch. Calls visit(p, q) for each of the window's output
// pixels p from `begin` to `end` whose tap number `tap` lies inside the image, on input pixel q.
template <typename Visit>
void ForEachPair(const Window& window, int64_t tap, int64_t begin, int64_t end,
                 const Visit& visit) {
  const auto& [z_axis, y_axis, x_axis] = window;
  const int64_t dx = tap % x_axis.taps * x_axis.dilation;
  const int64_t dy = tap / x_axis.taps % y_axis.taps * y_axis.dilation;
  const int64_t dz = tap / x_axis.taps / y_axis.taps * z_axis.dilation;
  for (int64_t line = begin / x_axis.output; line * x_axis.output < end; ++line) {
    const int64_t plane = line / y_axis.output, image = plane / z_axis.output;
    const int64_t y = y_axis.Start(line % y_axis.output) + dy;
    const int64_t z = z_axis.Start(plane % z_axis.output) + dz;
    if (y < 0 || y >= y_axis.input || z < 0 || z >= z_axis.input) continue;
    const int64_t first_p = line * x_axis.output;
    const int64_t first_q = ((image * z_axis.input + z) * y_axis.input + y) * x_axis.input;
    for (int64_t p = std::max(begin, first_p); p < std::min(end, first_p + x_axis.output); ++p) {
      const int64_t x = x_axis.Start(p - first_p) + dx;
      if (x >= 0 && x < x_axis.input) visit(p, first_q + x);
    }
  }
}

// Calls visit(tap, p, q) for all taps. The pairs of one tap share no pixel, so they can run in
// parallel, and each pixel meets its taps in a fixed order.
template <typename Visit>
void ForEachTap(const Window& window, int64_t first, int64_t count, int64_t cost,
                const Visit& visit) {
  for (int64_t tap = 0; tap < window.taps(); ++tap) {
    ParallelRanges(count, cost, [&](int64_t begin, int64_t end) {
      ForEachPair(window, tap, first + begin, first + end,
                  [&](int64_t p, int64_t q) { visit(tap, p, q); });
    });
  }
}

void StartFromBias(const Tensor& output, const void* bias) {
  if (!bias) return FillWithZeros(output);
  Dims strides = Dims::Filled(output.rank, 0);
  strides[1] = 1;
  ConvertTensor(output,
                StridedTensor(const_cast<void*>(bias), output.dtype, Sizes(output), strides));
}

// For the dtypes that have no tile kernel. The weights are channels-last too.
template <typename T>
void RunPlain(const Convolver& job, const T* weights) {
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

// A transposed convolution multiplies a batch of input pixels by the weights of all taps at once,
// and adds each product to the output pixel under its tap. No product with a zero is ever formed,
// whatever the stride. This is how many pixels make a batch that stays in the cache.
int64_t PixelsPerBatch(const Convolver& job) {
  constexpr int64_t kCachedFloats = 1 << 19;
  constexpr int64_t kFewestPixels = 96;  // To pay for reading the weights.
  const int64_t per_pixel = job.filter.taps() * job.filter.outputs();
  return std::min(std::max(kCachedFloats / per_pixel, kFewestPixels),
                  job.input.sizes[0] * job.window.output_pixels());
}

void RunTransposed(const Convolver& job, const float* packed, float* products) {
  const Filter& filter = job.filter;
  const int64_t inputs = filter.inputs(), outputs = filter.outputs(), groups = filter.groups;
  const int64_t per_group = outputs / groups, columns = filter.taps() * per_group;
  const int64_t pixels = Numel(job.input) / inputs, batch = PixelsPerBatch(job);
  const float* const input = Data<float>(job.input);
  float* const output = Data<float>(job.output);
  for (int64_t first = 0; first < pixels; first += batch) {
    const int64_t count = std::min(batch, pixels - first);
    if (filter.is_depthwise()) {
      ForEachTap(job.window, first, count, outputs, [=](int64_t tap, int64_t p, int64_t q) {
        float* __restrict to = output + q * outputs;
        const float *from = input + p * outputs, *weights = packed + tap * outputs;
        for (int64_t i = 0; i < outputs; ++i) to[i] += from[i] * weights[i];
      });
      continue;
    }
    Multiply({.layout = filter.layout(),
              .b = packed,
              .rows = count,
              .a = input + first * inputs,
              .a_stride = inputs,
              .a_batch_stride = inputs / groups,
              .c = products,
              .c_stride = groups * columns,
              .c_batch_stride = columns});
    ForEachTap(job.window, first, count, outputs, [=](int64_t tap, int64_t p, int64_t q) {
      for (int64_t group = 0; group < groups; ++group) {
        float* __restrict to = output + q * outputs + group * per_group;
        const float* from = products + ((p - first) * groups + group) * columns + tap * per_group;
        for (int64_t i = 0; i < per_group; ++i) to[i] += from[i];
      }
    });
  }
}

// Cuts a line of output into runs of pixels that have the same taps inside the image. Each plane of
// taps after the first takes the sums so far as its residual.
void RunDepthwiseLine(const Convolver& job, int64_t line, const float* packed,
                      const Epilogue& epilogue) {
  const auto& [z, y, x] = job.window;
  const int64_t channels = job.filter.groups;
  const int64_t output_y = line % y.output, output_z = line / y.output % z.output;
  const auto planes = z.Inside(output_z), rows = y.Inside(output_y);
  const int64_t front =
      line / y.output / z.output * z.input + z.Start(output_z) + planes.first * z.dilation;
  const int64_t top = front * y.input + y.Start(output_y) + rows.first * y.dilation;
  const int64_t last_plane = std::max<int64_t>(planes.count - 1, 0);
  for (int64_t first = 0, end; first < x.output; first = end) {
    const auto columns = x.Inside(first);
    for (end = first + 1; end < x.output && x.Inside(end) == columns;) ++end;
    const bool has_taps = planes.count > 0 && rows.count > 0 && columns.count > 0;
    const int64_t at = (line * x.output + first) * channels;
    float* const output = Data<float>(job.output) + at;
    const float* const residual = epilogue.residual ? epilogue.residual + at : nullptr;
    for (int64_t plane = 0; plane <= last_plane; ++plane) {
      const int64_t corner = (top + plane * z.dilation * y.input) * x.input + x.Start(first) +
                             columns.first * x.dilation;
      const int64_t tap = ((planes.first + plane) * y.taps + rows.first) * x.taps + columns.first;
      simd::Active().depthwise(
          {.input = Data<float>(job.input) + (has_taps ? corner : 0) * channels,
           .weights = packed + tap * channels,
           .channels = channels,
           .pixels = end - first,
           .pixel_stride = x.stride * channels,
           .tap_rows = has_taps ? rows.count : 0,
           .tap_columns = columns.count,
           .tap_row_stride = y.dilation * x.input * channels,
           .tap_column_stride = x.dilation * channels,
           .weight_row_stride = x.taps * channels,
           .output = output,
           .bias = plane == 0 ? epilogue.bias : nullptr,
           .residual = plane == 0 ? residual : output,
           .min = plane == last_plane ? epilogue.min : -INFINITY,
           .max = plane == last_plane ? epilogue.max : INFINITY});
    }
    if (epilogue.activation) epilogue.activation(output, output, (end - first) * channels);
  }
}

void RunDepthwise(const Convolver& job, const float* packed, const Epilogue& epilogue) {
  const int64_t line_floats = job.window.x.output * job.filter.groups;
  ParallelRanges(Numel(job.output) / line_floats, line_floats, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) RunDepthwiseLine(job, line, packed, epilogue);
  });
}

}  // namespace

Filter::Filter(const Dims& sizes, int64_t groups, bool is_transposed)
    : sizes(sizes), groups(groups), is_transposed(is_transposed) {
  CheckedProduct(sizes);
  if (axes() < 1 || axes() > 3 || taps() == 0 || groups < 1 || sizes[0] < groups ||
      sizes[0] % groups != 0) {
    Fail("a weight of shape ", sizes, " cannot be a filter in ", groups, " groups");
  }
}

PackedLayout Filter::layout() const {
  if (is_transposed) return {groups, 1, sizes[0] / groups, taps() * sizes[1]};
  return {groups, taps(), sizes[1], sizes[0] / groups};
}

void Filter::Pack(Workspace& space, float* packed, const Tensor& weight) const {
  const Dims order = is_transposed ? ChannelsLast(weight.rank) : Dims();
  const float* from = Data<float>(space.Read(weight, PTERUN_FLOAT32, order));
  if (space.is_planning() || Numel(weight) == 0) return;
  const int64_t count = taps(), per_channel = sizes[1] * count;
  const int64_t per_group = sizes[0] / groups * per_channel;
  if (is_depthwise()) {
    for (int64_t channel = 0; channel < groups; ++channel) {
      for (int64_t tap = 0; tap < count; ++tap) packed[tap * groups + channel] = *from++;
    }
  } else if (is_transposed) {
    layout().Pack(packed, {from, per_group, 0, per_channel, 1});
  } else {
    layout().Pack(packed, {from, per_group, 1, count, per_channel});
  }
}

void Convolver::Run(Workspace& space, const Tensor& weight, const void* bias) const {
  if (input.dtype == PTERUN_FLOAT32) {
    float* packed = space.Take<float>(filter.packed_floats());
    filter.Pack(space, packed, weight);
    return RunPacked(space, packed, {.bias = static_cast<const float*>(bias)});
  }
  const Tensor weights = space.Read(weight, input.dtype, ChannelsLast(weight.rank));
  if (space.is_planning() || Numel(output) == 0) return;
  StartFromBias(output, bias);
  if (Numel(input) == 0) return;
  input.dtype == PTERUN_INT64 ? RunPlain(*this, Data<int64_t>(weights))
                              : RunPlain(*this, Data<double>(weights));
}

void Convolver::RunPacked(Workspace& space, const float* packed, const Epilogue& epilogue) const {
  if (Numel(output) == 0) return;
  float* products = nullptr;
  if (filter.is_transposed && !filter.is_depthwise()) {
    products = space.Take<float>(PixelsPerBatch(*this) * filter.taps() * filter.outputs());
  }
  if (space.is_planning()) return;
  if (filter.is_transposed || Numel(input) == 0) {
    StartFromBias(output, epilogue.bias);
    if (Numel(input) > 0) RunTransposed(*this, packed, products);
    return epilogue.Finish(output);
  }
  if (filter.is_depthwise()) return RunDepthwise(*this, packed, epilogue);
  Multiply({.layout = filter.layout(),
            .b = packed,
            .rows = input.sizes[0] * window.output_pixels(),
            .a = Data<float>(input),
            .a_stride = filter.inputs(),
            .a_batch_stride = filter.sizes[1],
            .window = window.IsIdentity() ? nullptr : &window,
            .c = Data<float>(output),
            .c_stride = filter.outputs(),
            .c_batch_stride = filter.outputs() / filter.groups,
            .epilogue = epilogue});
}

}  // namespace pterun
