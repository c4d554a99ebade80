#include "kernels/engines/tiling_convolution.h"

#include "kernels/engines/thread_memory.h"
#include "kernels/simd/loops.h"

namespace pterun {
namespace {

// Finishes the output under `count` input pixels of one line.
void PlaceProducts(const Convolver& job, const Epilogue& epilogue, const float* products,
                   int64_t first, int64_t count) {
  const auto& [z, y, x] = job.window;
  const int64_t outputs = job.filter.outputs(), columns = job.filter.taps() * outputs;
  const int64_t line = first / x.output, plane = line / y.output;
  for (int64_t dz = 0; dz < z.taps; ++dz) {
    for (int64_t dy = 0; dy < y.taps; ++dy) {
      const int64_t under = (plane * z.taps + dz) * y.input + line % y.output * y.taps + dy;
      const int64_t at = (under * x.input + first % x.output * x.taps) * outputs;
      for (int64_t dx = 0; dx < x.taps; ++dx, products += outputs) {
        simd::ActiveLoops().scale_rows(Data<float>(job.output) + at + dx * outputs,
                                       x.taps * outputs, {products, count, outputs, columns},
                                       {.shifts = epilogue.bias});
      }
      epilogue.Finish(Data<float>(job.output), at, count * x.taps * outputs);
    }
  }
}

}  // namespace

bool TilesItsOutput(const Convolver& job) {
  const auto tiles = [](const WindowAxis& axis) {
    return axis.taps == axis.stride && axis.padding == 0 && axis.dilation == 1 &&
           axis.input == axis.output * axis.taps;
  };
  return job.filter.is_transposed && job.filter.groups == 1 && Numel(job.input) > 0 &&
         tiles(job.window.z) && tiles(job.window.y) && tiles(job.window.x);
}

// With nothing to add up, each thread takes its own pixels from input to output.
void RunTiling(Workspace& space, const Convolver& job, const float* packed,
               const Epilogue& epilogue) {
  constexpr int64_t kBandFloats = 1 << 13, kFewestPixels = 48;
  const PackedLayout layout = job.filter.layout();
  const int64_t pixels = Numel(job.input) / layout.depth, width = job.window.x.output;
  const int64_t most = std::min(pixels, std::max(kBandFloats / layout.columns, kFewestPixels));
  const int64_t bands = CeilDiv(pixels, most);
  const ThreadMemory memory(space, bands, CheckedProduct(Dims{most, layout.columns}));
  if (space.is_planning()) return;
  memory.ForEach(bands, [&](int64_t band, float* products, int) {
    const int64_t begin = band * (pixels / bands) + std::min(band, pixels % bands);
    const int64_t end = begin + pixels / bands + (band < pixels % bands);
    Multiply({.layout = layout,
              .b = packed,
              .rows = end - begin,
              .a = Data<float>(job.input) + begin * layout.depth,
              .a_stride = layout.depth,
              .c = products,
              .c_stride = layout.columns});
    for (int64_t first = begin, count; first < end; first += count) {
      count = std::min(end - first, width - first % width);
      PlaceProducts(job, epilogue, products + (first - begin) * layout.columns, first, count);
    }
  });
}

}  // namespace pterun
