#include "kernels/engines/winograd.h"

#include <ranges>

#include "kernels/engines/block_product.h"
#include "kernels/engines/thread_memory.h"
#include "kernels/simd/cpu.h"
#include "kernels/simd/winograd_price.h"

namespace pterun {
namespace {

using namespace winograd;

constexpr int64_t kTaps = 9;  // In each piece of the window.
constexpr int64_t kMostPieces = 9;
constexpr int kPointRows = 6;
constexpr int64_t kFewestBandTiles = 12;
constexpr int64_t kDepthAtOnce = simd::Winograd::kMostDepth;
// Few tiles of a photograph's activations go past it. Where pieces overlap, an outlier is in
// several.
constexpr float kWidestRange = 128;
// The most threads that share out rows of points, each with room for transformed weights.
constexpr int64_t kMostRowTasks = 96;

// A tile's pixels lie as far apart as the window's taps. So with a dilation, that many tiles are
// interleaved along an axis.
int64_t CountTiles(const WindowAxis& axis) {
  const int64_t span = kSide * axis.dilation;
  return axis.output / span * axis.dilation + std::min(axis.output % span, axis.dilation);
}
int64_t StartOfTile(const WindowAxis& axis, int64_t tile) {
  return axis.dilation == 1 ? tile * kSide
                            : tile / axis.dilation * kSide * axis.dilation + tile % axis.dilation;
}
int64_t SideOfTile(const WindowAxis& axis, int64_t start) {
  const int64_t rest = axis.output - start;
  return rest >= kSide * axis.dilation ? kSide : CeilDiv(rest, axis.dilation);
}

// The window is cut into pieces of 3 x 3 taps in one plane. Those at its edge may have fewer.
int64_t CountPieces(const Window& window) {
  return window.z.taps * CeilDiv(window.y.taps, 3) * CeilDiv(window.x.taps, 3);
}

// The first tap of a piece.
struct Piece {
  int64_t dz, dy, dx;
};

class Winograd {
 public:
  Winograd(Workspace& space, const Convolver& job, const float* packed, const Epilogue& epilogue)
      : job_(job),
        packed_(packed),
        epilogue_(epilogue),
        layout_(job.filter.layout()),
        pixel_stride_(job.pixel_stride()),
        across_(CountTiles(job.window.x)),
        down_(CountTiles(job.window.y)),
        tiles_(job.input.sizes[0] * job.window.z.output * down_ * across_),
        piece_count_(CountPieces(job.window)),
        piece_stride_(RoundUp(layout_.depth, 16)),
        tile_stride_(piece_count_ * piece_stride_),
        point_stride_(SpreadOverCache(std::min(tiles_, kBandTiles) * tile_stride_)),
        sum_stride_(SpreadOverCache(std::min(tiles_, kBandTiles) * layout_.PanelAt(0, 0).width)),
        memory_(space, std::max(MostBlocks(), std::min(MostBlocks() * kPointRows, kMostRowTasks)),
                weight_floats_ + kPoints * (sum_stride_ + point_stride_)),
        zeros_(space.Take<float>(layout_.depth)) {
    Piece* next = pieces_;
    for (int64_t dz = 0; dz < job.window.z.taps; ++dz) {
      for (int64_t dy = 0; dy < job.window.y.taps; dy += 3) {
        for (int64_t dx = 0; dx < job.window.x.taps; dx += 3) *next++ = {dz, dy, dx};
      }
    }
  }

  void Run() const {
    std::fill_n(zeros_, layout_.depth, 0.0f);
    const int64_t threads = pterun_get_available_threads(), panels = AllPanels();
    const int64_t fewest_bands = CeilDiv(tiles_, kBandTiles);
    const int64_t most_bands = CeilDiv(tiles_, kFewestBandTiles);
    // Each band transforms the weights anew, so there are only as many as the threads need.
    // Rows of points make more tasks without that cost, but need three jobs.
    const int64_t row_bands = std::clamp(threads / (kPointRows * panels), fewest_bands, most_bands);
    const bool has_few_blocks = std::min(2 * fewest_bands, most_bands) * panels < threads;
    if (has_few_blocks && row_bands * panels <= memory_.slots()) {
      return RunByPointRows(row_bands);
    }
    RunByBlocks(QuickestBands(fewest_bands, std::min(most_bands, fewest_bands + threads), threads));
  }

 private:
  // One band by one panel of one group.
  struct Block {
    int64_t first_tile, tiles, group;
    float* points;
    PackedLayout::Panel panel;
  };

  int64_t AllPanels() const { return layout_.batches * layout_.panels(); }
  int64_t MostBlocks() const { return AllPanels() * CeilDiv(tiles_, kFewestBandTiles); }

  // A slot has a row of transformed weights and perhaps a piece's taps, then a block's sums, then a
  // band's points.
  float* SumsAt(int64_t slot) const { return memory_.At(slot) + weight_floats_; }
  // They are [point, tile, piece, channel].
  float* PointsAt(int64_t slot) const { return SumsAt(slot) + kPoints * sum_stride_; }

  // By the time of the thread that gets the most blocks.
  int64_t QuickestBands(int64_t fewest, int64_t most, int64_t threads) const {
    return *std::ranges::min_element(std::views::iota(fewest, most + 1), {}, [&](int64_t bands) {
      const int64_t panels = layout_.panels();
      const double blocks = double(CeilDiv(bands * AllPanels(), threads));
      // The panels of a whole band may be narrower than its first.
      const int64_t widths = bands * layout_.batches % threads
                                 ? panels * layout_.PanelAt(0, 0).width
                                 : layout_.padded_columns();
      const double tiles = double(tiles_) / double(bands), shares = blocks / double(panels);
      return shares * double(widths) * PriceOfProducts(tiles) +
             std::ceil(shares) * tiles * kTransformPrice;
    });
  }

  Block BlockAt(int64_t bands, int64_t index, int64_t slot) const {
    const int64_t band = index / AllPanels(), begin = tiles_ * band / bands;
    const int64_t group = index % AllPanels() / layout_.panels();
    return {begin, tiles_ * (band + 1) / bands - begin, group, PointsAt(slot),
            layout_.PanelAt(group, index % layout_.panels())};
  }

  // Threads that share a band each transform its input. That takes less time than fetching the
  // points from another core's cache.
  void RunByBlocks(int64_t bands) const {
    int64_t
        held[ThreadMemory::kMaxSlots];  // The band and group of each slot's points, as one number.
    std::fill_n(held, memory_.slots(), -1);
    memory_.ForEach(bands * AllPanels(), [&](int64_t index, float* weights, int slot) {
      const Block block = BlockAt(bands, index, slot);
      if (held[slot] != index / layout_.panels()) {
        held[slot] = index / layout_.panels();
        for (int64_t i = 0; i < block.tiles; ++i) TransformInput(block, i);
      }
      float* const sums = SumsAt(slot);
      Multiply(block, 0, kPointRows, sums, weights);
      for (int64_t i = 0; i < block.tiles; ++i) TransformOutput(block, i, sums);
    });
  }

  // Here each band has a slot for each group's points and each block one for its sums, which
  // threads share.
  void RunByPointRows(int64_t bands) const {
    const int64_t panels = layout_.panels(), most_tiles = CeilDiv(tiles_, bands);
    const auto block_at = [&](int64_t index) { return BlockAt(bands, index, index / panels); };
    const int64_t inputs = bands * layout_.batches;
    ParallelRanges(inputs * most_tiles, kPoints * tile_stride_, [&](int64_t begin, int64_t end) {
      for (int64_t at = begin; at < end; ++at) {
        const Block block = block_at(at / most_tiles * panels);
        if (at % most_tiles < block.tiles) TransformInput(block, at % most_tiles);
      }
    });
    memory_.ForEach(inputs * panels * kPointRows, [&](int64_t task, float* weights, int) {
      const int64_t index = task / kPointRows;
      const int row = int(task % kPointRows);
      Multiply(block_at(index), row, row + 1, SumsAt(index), weights);
    });
    const int64_t tile_cost = kPoints * layout_.PanelAt(0, 0).width;
    ParallelRanges(inputs * panels * most_tiles, tile_cost, [&](int64_t begin, int64_t end) {
      for (int64_t at = begin; at < end; ++at) {
        const int64_t index = at / most_tiles, i = at % most_tiles;
        const Block block = block_at(index);
        if (i < block.tiles) TransformOutput(block, i, SumsAt(index));
      }
    });
  }

  // The planes of the output are counted through all the images.
  struct Corner {
    int64_t plane, y, x;
  };
  Corner CornerOf(int64_t tile) const {
    return {tile / across_ / down_, StartOfTile(job_.window.y, tile / across_ % down_),
            StartOfTile(job_.window.x, tile % across_)};
  }

  // A group's input in the plane under tap `dz` of an output's plane, or null if that is padding.
  const float* PlaneAt(int64_t group, int64_t plane, int64_t dz) const {
    const auto& [z, y, x] = job_.window;
    const int64_t at = z.Start(plane % z.output) + dz * z.dilation;
    if (at < 0 || at >= z.input) return nullptr;
    return Data<float>(job_.input) + group * layout_.depth +
           (plane / z.output * z.input + at) * y.input * x.input * pixel_stride_;
  }

  // The channels of one of a tile's 6 x 6 pixels, which may lie in the padding.
  const float* InputAt(const float* plane, const Corner& corner, int64_t dy, int64_t dx) const {
    const WindowAxis &rows = job_.window.y, &columns = job_.window.x;
    const int64_t y = rows.Start(corner.y) + dy * rows.dilation;
    const int64_t x = columns.Start(corner.x) + dx * columns.dilation;
    if (!plane || y < 0 || y >= rows.input || x < 0 || x >= columns.input) return zeros_;
    return plane + (y * columns.input + x) * pixel_stride_;
  }

  // For the block's tile number `index`.
  void TransformInput(const Block& block, int64_t index) const {
    const Corner corner = CornerOf(block.first_tile + index);
    const int64_t step = job_.window.x.dilation * pixel_stride_;
    const int64_t line = job_.window.y.dilation * job_.window.x.input * pixel_stride_;
    for (int64_t piece = 0; piece < piece_count_; ++piece) {
      const auto [dz, dy, dx] = pieces_[piece];
      const float* const plane = PlaneAt(block.group, corner.plane, dz);
      const float* const first = InputAt(plane, corner, dy, dx);
      const float* pixels[kPoints];
      if (first != zeros_ && InputAt(plane, corner, dy + 5, dx + 5) != zeros_) {
#pragma GCC unroll 36
        for (int i = 0; i < kPoints; ++i) pixels[i] = first + i / 6 * line + i % 6 * step;
      } else {
        for (int i = 0; i < kPoints; ++i)
          pixels[i] = InputAt(plane, corner, dy + i / 6, dx + i % 6);
      }
      simd::Active().winograd.input(block.points + index * tile_stride_ + piece * piece_stride_,
                                    point_stride_, pixels, layout_.depth);
    }
  }

  // Some of the channels of one piece.
  struct Part {
    const float* points;
    const float* taps;
    int64_t tap_stride;
    const float* next_taps;
    int64_t depth;
    bool accumulates;
  };

  // For the rows of points from `first_row` to `end_row`.
  void Multiply(const Block& block, int first_row, int end_row, float* sums, float* weights) const {
    const int64_t depth = layout_.depth, width = block.panel.width;
    for (int64_t piece = 0; piece < piece_count_; ++piece) {
      const auto [dz, dy, dx] = pieces_[piece];
      const int64_t first_tap = (dz * job_.window.y.taps + dy) * job_.window.x.taps + dx;
      const float* const taps = packed_ + block.panel.offset + first_tap * depth * width;
      for (int64_t k = 0; k < depth; k += kDepthAtOnce) {
        const int64_t next = k + kDepthAtOnce < depth ? k + kDepthAtOnce : kTaps * depth;
        Part part{.points = block.points + piece * piece_stride_ + k,
                  .taps = taps + k * width,
                  .tap_stride = depth * width,
                  .next_taps = taps + next * width,
                  .depth = std::min(kDepthAtOnce, depth - k),
                  .accumulates = piece > 0 || k > 0};
        if (gathers_taps_) GatherTaps(part, pieces_[piece], width, weights + 6 * weight_stride_);
        for (int row = first_row; row < end_row; ++row) {
          if (AreFew(double(block.tiles))) {
            MultiplyFew(block, part, row, sums);
          } else {
            MultiplyMany(block, part, row, sums, weights);
          }
        }
      }
    }
  }

  // Makes the part's taps a copy with 3 to a line, and zeros for those that the window lacks.
  void GatherTaps(Part& part, const Piece& piece, int64_t width, float* copy) const {
    const int64_t tall = job_.window.y.taps, wide = job_.window.x.taps;
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      float* const to = copy + tap * weight_stride_;
      if (piece.dy + tap / 3 < tall && piece.dx + tap % 3 < wide) {
        std::copy_n(part.taps + (tap / 3 * wide + tap % 3) * part.tap_stride, part.depth * width,
                    to);
      } else {
        std::fill_n(to, part.depth * width, 0.0f);
      }
    }
    part.taps = copy;
    part.tap_stride = weight_stride_;
  }

  // The 36 products share the fetching of the nine taps that come next.
  void MultiplyMany(const Block& block, const Part& part, int row, float* sums,
                    float* weights) const {
    const int64_t width = block.panel.width, tap_stride = layout_.depth * width;
    const PackedLayout layout(1, 1, part.depth, width);
    const int64_t quarter = layout.words() / 4;
    simd::Active().winograd.weights(weights, weight_stride_, row, part.taps, part.tap_stride,
                                    layout.words());
    for (int point = 6 * row; point < 6 * row + 6; ++point) {
      const float* const upcoming = part.next_taps + point / 4 * tap_stride + point % 4 * quarter;
      MultiplyBlock({.layout = layout,
                     .b = weights + point % 6 * weight_stride_,
                     .a = part.points + point * point_stride_,
                     .a_stride = tile_stride_,
                     .rows = block.tiles,
                     .c = sums + point * sum_stride_,
                     .c_stride = width,
                     .accumulates = part.accumulates,
                     .upcoming = {upcoming, size_t(quarter)}});
    }
  }

  // Each row fetches its share of the taps that come next.
  void MultiplyFew(const Block& block, const Part& part, int row, float* sums) const {
    const int64_t width = block.panel.width, tap_stride = layout_.depth * width;
    const float* const half_tap =
        part.next_taps + (6 + row / 2) * tap_stride + row % 2 * part.depth * width / 2;
    simd::Active().winograd.multiply_few(
        {.row = row,
         .points = part.points + 6 * row * point_stride_,
         .point_stride = point_stride_,
         .tile_stride = tile_stride_,
         .tiles = block.tiles,
         .depth = part.depth,
         .taps = part.taps,
         .tap_stride = part.tap_stride,
         .width = width,
         .sums = sums + 6 * row * sum_stride_,
         .sum_stride = sum_stride_,
         .accumulates = part.accumulates,
         .prefetch = {reinterpret_cast<const char*>(part.next_taps + row * tap_stride),
                      reinterpret_cast<const char*>(half_tap)}});
  }

  // For the block's tile number `index`.
  void TransformOutput(const Block& block, int64_t index, const float* block_sums) const {
    const PackedLayout::Panel& panel = block.panel;
    const float* const sums = block_sums + index * panel.width;
    const WindowAxis &y = job_.window.y, &x = job_.window.x;
    const Corner corner = CornerOf(block.first_tile + index);
    const int64_t outputs = layout_.batches * layout_.columns;
    const int64_t channel = block.group * layout_.columns + panel.first_column;
    const int64_t at =
        ((corner.plane * y.output + corner.y) * x.output + corner.x) * outputs + channel;
    const simd::Winograd::Output output{
        .corner = Data<float>(job_.output) + at,
        .rows = SideOfTile(y, corner.y),
        .columns = SideOfTile(x, corner.x),
        .row_stride = y.dilation * x.output * outputs,
        .column_stride = x.dilation * outputs,
        .factors = epilogue_.factors ? epilogue_.factors + channel : nullptr,
        .bias = epilogue_.bias ? epilogue_.bias + channel : nullptr,
        .residual = epilogue_.residual ? epilogue_.residual + at : nullptr,
        .min = epilogue_.min,
        .max = epilogue_.max,
        .widest_range = gathers_taps_ ? kWidestRange * 3 / 4 : kWidestRange};
    if (!simd::Active().winograd.output(output, sums, sum_stride_, panel.columns)) {
      ConvolveDirectly(block, corner, output);
    }
    for (int64_t row = 0; row < output.rows; ++row) {
      epilogue_.Activate(output.corner + row * output.row_stride, panel.columns, output.columns,
                         output.column_stride);
    }
  }

  // Each pixel from its own window alone, a row of the tile at a time.
  void ConvolveDirectly(const Block& block, const Corner& corner,
                        const simd::Winograd::Output& output) const {
    const Word* addresses[kMostPieces * kTaps * simd::kMaxTileRows];
    const int64_t tall = job_.window.y.taps, wide = job_.window.x.taps;
    for (int64_t y = 0; y < output.rows; ++y) {
      for (int64_t tap = 0; tap < layout_.taps; ++tap) {
        const float* const plane = PlaneAt(block.group, corner.plane, tap / wide / tall);
        for (int64_t x = 0; x < output.columns; ++x) {
          addresses[tap * simd::kMaxTileRows + x] = reinterpret_cast<const Word*>(
              InputAt(plane, corner, y + tap / wide % tall, x + tap % wide));
        }
      }
      MultiplyPixels(layout_, packed_, block.panel, addresses, output, y * output.row_stride,
                     output.columns);
    }
  }

  const Convolver& job_;
  const float* const packed_;
  const Epilogue& epilogue_;
  const PackedLayout layout_;
  const int64_t pixel_stride_;
  const int64_t across_, down_;  // Tiles.
  const int64_t tiles_;
  const int64_t piece_count_;
  Piece pieces_[kMostPieces];
  const int64_t piece_stride_;  // A tile has the channels under each piece, one after another.
  const int64_t tile_stride_;
  const int64_t point_stride_;
  const int64_t sum_stride_;
  const int64_t weight_stride_ =
      SpreadOverCache(std::min(kDepthAtOnce, layout_.depth) * layout_.PanelAt(0, 0).width);
  const bool gathers_taps_ = job_.window.y.taps != 3 || job_.window.x.taps != 3;
  const int64_t weight_floats_ = (gathers_taps_ ? 6 + kTaps : 6) * weight_stride_;
  const ThreadMemory memory_;
  float* const zeros_;
};

}  // namespace

bool SuitsWinograd(const Convolver& job) {
  const Filter& filter = job.filter;
  const auto fits = [](const WindowAxis& axis) { return axis.taps >= 3 && axis.stride == 1; };
  if (filter.is_transposed || filter.goes_across_groups() ||
      filter.operands != Operands::kFloat32 || CountPieces(job.window) > kMostPieces ||
      !fits(job.window.y) || !fits(job.window.x) || Numel(job.input) == 0) {
    return false;
  }
  if (filter.sizes[1] < 3) return false;  // Its transformed points would be too shallow.
  // Each of a dilation's phases is an image of its own. Narrow groups have a quicker direct kernel.
  const auto& [z, y, x] = job.window;
  const double phases[] = {double(std::min(y.dilation, y.output)),
                           double(std::min(x.dilation, x.output))};
  const double price =
      RelativePrice({.count = double(job.input.sizes[0] * z.output) * phases[0] * phases[1],
                     .height = double(y.output) / phases[0],
                     .width = double(x.output) / phases[1],
                     .inputs = double(filter.sizes[1]),
                     .outputs = double(filter.outputs() / filter.groups),
                     .pieces = double(CountPieces(job.window))});
  const double filled = double(filter.taps()) / double(kTaps * CountPieces(job.window));
  const bool is_plain = filter.groups == 1 && phases[0] * phases[1] == 1 && filled == 1;
  return price < filled * (is_plain ? 1 : 0.7);
}

void RunWinograd(Workspace& space, const Convolver& job, const float* packed,
                 const Epilogue& epilogue) {
  const Winograd winograd(space, job, packed, epilogue);
  if (!space.is_planning()) winograd.Run();
}

}  // namespace pterun
