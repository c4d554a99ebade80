#include "kernels/engines/winograd.h"

#include "kernels/engines/block_product.h"
#include "kernels/engines/thread_memory.h"

namespace pterun {
namespace {

using simd::kMaxPanelWidth;

constexpr int64_t kTaps = 9;
constexpr int64_t kSide = 4;     // Of a tile of output pixels.
constexpr int64_t kPoints = 36;  // Of a transformed tile.
// The tiles that share one transform of a panel of weights, and how much of it is done at once.
constexpr int64_t kBandTiles = 54;
constexpr int64_t kFewestBandTiles = 12;
constexpr int64_t kDepthAtOnce = 128;
// Images are transformed about this many floats at a time.
constexpr int64_t kRoundFloats = 1 << 20;

int64_t CountTiles(const Convolver& job) {
  return job.input.sizes[0] * CeilDiv(job.window.y.output, kSide) *
         CeilDiv(job.window.x.output, kSide);
}

class Winograd {
 public:
  Winograd(Workspace& space, const Convolver& job, const float* packed, const Epilogue& epilogue)
      : job_(job),
        packed_(packed),
        epilogue_(epilogue),
        layout_(job.filter.layout()),
        tiles_(CountTiles(job)),
        tile_stride_(RoundUp(layout_.depth, 16)),
        round_tiles_(
            std::min(tiles_, std::max(kRoundFloats / (kPoints * tile_stride_), 2 * kBandTiles))),
        point_stride_(SpreadOverCache(round_tiles_ * tile_stride_)),
        sum_stride_(SpreadOverCache(std::min(tiles_, kBandTiles) * kMaxPanelWidth)),
        zeros_(space.Take<float>(layout_.depth)),
        points_(space.Take<float>(kPoints * point_stride_)),
        memory_(space, layout_.panels() * CeilDiv(round_tiles_, kFewestBandTiles),
                kPoints * sum_stride_ + 6 * weight_stride_) {}

  void Run() const {
    std::fill_n(zeros_, layout_.depth, 0.0f);
    const int64_t rounds = CeilDiv(tiles_, round_tiles_), panels = layout_.panels();
    for (int64_t round = 0; round < rounds; ++round) {
      const int64_t first = tiles_ * round / rounds, count = tiles_ * (round + 1) / rounds - first;
      ParallelRanges(count, kPoints * layout_.depth, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) TransformInput(first + i, points_ + i * tile_stride_);
      });
      // Each band transforms the weights anew, so there are only as many as the threads need.
      const int64_t threads = pterun_get_num_threads();
      const int64_t tasks = RoundUp(CeilDiv(count, kBandTiles) * panels, threads);
      const int64_t bands =
          std::clamp(tasks / panels, CeilDiv(count, kBandTiles), CeilDiv(count, kFewestBandTiles));
      memory_.ForEach(bands * panels, [&](int64_t task, float* sums, int) {
        const int64_t band = task / panels, begin = count * band / bands;
        const int64_t rows = count * (band + 1) / bands - begin;
        const PackedLayout::Panel panel = layout_.PanelAt(0, task % panels);
        Multiply(sums, points_ + begin * tile_stride_, rows, panel);
        for (int64_t i = 0; i < rows; ++i) {
          TransformOutput(first + begin + i, sums + i * panel.width, panel);
        }
      });
    }
  }

 private:
  struct Corner {
    int64_t image, y, x;
  };
  Corner CornerOf(int64_t tile) const {
    const int64_t across = CeilDiv(job_.window.x.output, kSide);
    const int64_t down = CeilDiv(job_.window.y.output, kSide);
    return {tile / across / down, tile / across % down * kSide, tile % across * kSide};
  }

  // The channels under the first tap of an output pixel, which may lie in the padding.
  const float* InputAt(int64_t image, int64_t output_y, int64_t output_x) const {
    const WindowAxis &rows = job_.window.y, &columns = job_.window.x;
    const int64_t y = rows.Start(output_y), x = columns.Start(output_x);
    if (y < 0 || y >= rows.input || x < 0 || x >= columns.input) return zeros_;
    return Data<float>(job_.input) + ((image * rows.input + y) * columns.input + x) * layout_.depth;
  }

  void TransformInput(int64_t tile, float* points) const {
    const auto [image, y, x] = CornerOf(tile);
    const float* pixels[kPoints];
    for (int64_t i = 0; i < kPoints; ++i) pixels[i] = InputAt(image, y + i / 6, x + i % 6);
    simd::Active().winograd.input(points, point_stride_, pixels, layout_.depth);
  }

  void Multiply(float* sums, const float* points, int64_t rows,
                const PackedLayout::Panel& panel) const {
    float* const weights = sums + kPoints * sum_stride_;
    const int64_t depth = layout_.depth, tap_stride = depth * panel.width;
    for (int64_t k = 0; k < depth; k += kDepthAtOnce) {
      const PackedLayout block(1, 1, std::min(kDepthAtOnce, depth - k), panel.width);
      const float* const taps = packed_ + panel.offset + k * panel.width;
      // The 36 products share the fetching of the nine taps that come next.
      const int64_t quarter = block.words() / 4;
      const float* const next =
          taps + block.words() + (k + block.depth < depth ? 0 : 8 * tap_stride);
      for (int point = 0; point < kPoints; ++point) {
        if (point % 6 == 0) {
          simd::Active().winograd.weights(weights, weight_stride_, point / 6, taps, tap_stride,
                                          block.words());
        }
        MultiplyBlock(
            {.layout = block,
             .b = weights + point % 6 * weight_stride_,
             .a = points + point * point_stride_ + k,
             .a_stride = tile_stride_,
             .rows = rows,
             .c = sums + point * sum_stride_,
             .c_stride = panel.width,
             .accumulates = k > 0,
             .upcoming = {next + point / 4 * tap_stride + point % 4 * quarter, size_t(quarter)}});
      }
    }
  }

  void TransformOutput(int64_t tile, const float* sums, const PackedLayout::Panel& panel) const {
    const int64_t height = job_.window.y.output, width = job_.window.x.output;
    const Corner corner = CornerOf(tile);
    const auto [image, y, x] = corner;
    const int64_t at = ((image * height + y) * width + x) * layout_.columns + panel.first_column;
    const simd::Winograd::Output output{
        .corner = Data<float>(job_.output) + at,
        .rows = std::min(kSide, height - y),
        .columns = std::min(kSide, width - x),
        .row_stride = width * layout_.columns,
        .column_stride = layout_.columns,
        .factors = epilogue_.factors ? epilogue_.factors + panel.first_column : nullptr,
        .bias = epilogue_.bias ? epilogue_.bias + panel.first_column : nullptr,
        .residual = epilogue_.residual ? epilogue_.residual + at : nullptr,
        .min = epilogue_.min,
        .max = epilogue_.max};
    if (!simd::Active().winograd.output(output, sums, sum_stride_, panel.columns)) {
      ConvolveDirectly(corner, output, panel);
    }
    for (int64_t row = 0; row < output.rows; ++row) {
      epilogue_.Activate(output.corner + row * output.row_stride, panel.columns, output.columns,
                         output.column_stride);
    }
  }

  // Each pixel from its own window alone, a row of the tile at a time.
  void ConvolveDirectly(const Corner& corner, const simd::Winograd::Output& output,
                        const PackedLayout::Panel& panel) const {
    const simd::Kernels& kernels = simd::Active();
    const auto multiply = kernels.For(Operands::kFloat32)
                              .multiply[panel.width / kernels.lanes - 1][output.columns - 1];
    const Word* addresses[kTaps * simd::kMaxTileRows];
    simd::GemmTile tile{};
    tile.a = addresses;
    tile.taps = kTaps;
    tile.depth = layout_.depth;
    tile.b = reinterpret_cast<const Word*>(packed_) + panel.offset;
    tile.prefetch = reinterpret_cast<const char*>(tile.b);
    tile.c_stride = output.column_stride;
    tile.columns = panel.columns;
    tile.is_first = tile.is_last = true;
    tile.factors = output.factors;
    tile.bias = output.bias;
    tile.min = output.min;
    tile.max = output.max;
    for (int64_t y = 0; y < output.rows; ++y) {
      for (int64_t tap = 0; tap < kTaps; ++tap) {
        for (int64_t x = 0; x < output.columns; ++x) {
          addresses[tap * simd::kMaxTileRows + x] = reinterpret_cast<const Word*>(
              InputAt(corner.image, corner.y + y + tap / 3, corner.x + x + tap % 3));
        }
      }
      tile.c = output.corner + y * output.row_stride;
      tile.residual = output.residual ? output.residual + y * output.row_stride : nullptr;
      multiply(tile);
    }
  }

  const Convolver& job_;
  const float* const packed_;
  const Epilogue& epilogue_;
  const PackedLayout layout_;
  const int64_t tiles_;
  const int64_t tile_stride_;
  const int64_t round_tiles_;
  const int64_t point_stride_;
  const int64_t sum_stride_;
  const int64_t weight_stride_ = SpreadOverCache(kDepthAtOnce * kMaxPanelWidth);
  float* const zeros_;
  float* const points_;  // [point, tile, channel]
  const ThreadMemory memory_;
};

}  // namespace

bool SuitsWinograd(const Convolver& job) {
  const Filter& filter = job.filter;
  const auto fits = [](const WindowAxis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (filter.is_transposed || filter.groups != 1 || filter.operands != Operands::kFloat32 ||
      filter.axes() != 2 || !fits(job.window.y) || !fits(job.window.x) || Numel(job.input) == 0) {
    return false;
  }
  // In products for each pair of channels. The transforms' prices are measured.
  const double tiles = double(CountTiles(job));
  const double per_tile = 1 + 16.0 / double(filter.inputs()) + 16.0 / double(filter.outputs());
  const double cost = kPoints * (tiles * per_tile + 6 * std::ceil(tiles / kBandTiles));
  return cost < kTaps * double(job.input.sizes[0] * job.window.output_pixels());
}

void RunWinograd(Workspace& space, const Convolver& job, const float* packed,
                 const Epilogue& epilogue) {
  const Winograd winograd(space, job, packed, epilogue);
  if (!space.is_planning()) winograd.Run();
}

}  // namespace pterun
