#include "kernels/engines/gemm.h"

#include "runtime/support/parallel.h"

namespace pterun {
namespace {

using simd::kMaxTileRows;

// A task multiplies a band of rows by one panel, a block of the shared axis at a time. A block of
// the panel stays in the L2 cache while the band's tiles take turns with it.
constexpr int64_t kBlockDepth = 1024;
constexpr int64_t kBlockTaps = 64;
constexpr int64_t kBandRows = 96;
// Enough work to pay for handing a task out, and enough tasks to even out the threads' loads.
constexpr int64_t kMinTaskProducts = 1 << 17;
constexpr int64_t kTasksPerThread = 4;

// What a tap in the padding reads.
alignas(64) constexpr float kZeros[kBlockDepth] = {};

// Whole taps, or part of one.
struct Block {
  int64_t first_tap;
  int64_t taps;
  int64_t first_k;
  int64_t depth;
};

// Walks over the output pixels of a convolution, finding the input of each tap.
class PixelCursor {
 public:
  PixelCursor(const Gemm& gemm, const float* a, int64_t row)
      : window_(*gemm.window), pixel_stride_(gemm.a_stride) {
    x_ = row % window_.x.output, row /= window_.x.output;
    y_ = row % window_.y.output, row /= window_.y.output;
    z_ = row % window_.z.output, row /= window_.z.output;
    image_ = a + row * ImageFloats();
  }

  // Whether the next `rows` pixels are on one line and none of their taps is beside the image.
  bool StaysInside(int64_t rows) const {
    const WindowAxis& x = window_.x;
    return x_ + rows <= x.output && x.Start(x_) >= 0 &&
           x.Start(x_ + rows - 1) + (x.taps - 1) * x.dilation < x.input;
  }

  // Writes this pixel's `count` addresses, kMaxTileRows apart, and moves to the next pixel. Each
  // line of the window gives `per_line` of them, and the first is number `first` in that order.
  void Gather(const float** addresses, int64_t first, int64_t count, int64_t per_line) {
    int64_t column = 0, row = 0, plane = 0;
    if (first) {
      column = first % per_line;
      row = first / per_line % window_.y.taps;
      plane = first / per_line / window_.y.taps;
    }
    const int64_t left = window_.x.Start(x_);
    for (int64_t tap = 0; tap < count; column = 0) {
      const int64_t y = window_.y.Start(y_) + row * window_.y.dilation;
      const int64_t z = window_.z.Start(z_) + plane * window_.z.dilation;
      const bool has_line =
          uint64_t(y) < uint64_t(window_.y.input) && uint64_t(z) < uint64_t(window_.z.input);
      const uint64_t width = has_line ? window_.x.input : 0;
      const int64_t line = (z * window_.y.input + y) * window_.x.input;
      for (; column < per_line && tap < count; ++column, ++tap) {
        const int64_t x = left + column * window_.x.dilation;
        addresses[tap * kMaxTileRows] =
            uint64_t(x) < width ? image_ + (line + x) * pixel_stride_ : kZeros;
      }
      if (++row == window_.y.taps) row = 0, ++plane;
    }
    Advance();
  }

 private:
  int64_t ImageFloats() const { return window_.input_pixels() * pixel_stride_; }

  void Advance() {
    if (++x_ < window_.x.output) return;
    x_ = 0;
    if (++y_ < window_.y.output) return;
    y_ = 0;
    if (++z_ < window_.z.output) return;
    z_ = 0;
    image_ += ImageFloats();
  }

  const Window window_;
  const int64_t pixel_stride_;
  const float* image_;
  int64_t z_;
  int64_t y_;
  int64_t x_;
};

class Task {
 public:
  Task(const Gemm& gemm, int64_t batch, int64_t panel, int64_t first_row, int64_t rows)
      : gemm_(gemm),
        layout_(gemm.layout),
        panel_(layout_.PanelAt(batch, panel)),
        a_(gemm.a + batch * gemm.a_batch_stride),
        c_offset_(batch * gemm.c_batch_stride + panel_.first_column),
        bias_offset_(batch * layout_.columns + panel_.first_column),
        first_row_(first_row),
        rows_(rows) {}

  void Run() const {
    const int64_t depth = layout_.depth;
    if (depth > kBlockDepth) {
      const int64_t step = CeilDiv(depth, CeilDiv(depth, kBlockDepth));
      for (int64_t tap = 0; tap < layout_.taps; ++tap) {
        for (int64_t k = 0; k < depth; k += step) RunBlock({tap, 1, k, std::min(step, depth - k)});
      }
    } else {
      const int64_t step = std::min(kBlockTaps, kBlockDepth / std::max<int64_t>(depth, 1));
      for (int64_t tap = 0; tap < layout_.taps; tap += step) {
        RunBlock({tap, std::min(step, layout_.taps - tap), 0, depth});
      }
    }
  }

 private:
  void RunBlock(const Block& block) const {
    const simd::Kernels& kernels = simd::Active();
    const Epilogue& epilogue = gemm_.epilogue;
    const int64_t vectors = panel_.width / kernels.lanes;
    const int64_t tiles = CeilDiv(rows_, kernels.tile_rows[vectors - 1]);
    const int64_t start = block.first_tap * layout_.depth + block.first_k;
    const int64_t length = block.taps * block.depth;

    const float* addresses[kBlockTaps * kMaxTileRows];
    simd::GemmTile tile{};
    tile.a = addresses;
    tile.b = gemm_.b + panel_.offset + start * panel_.width;
    tile.c_stride = gemm_.c_stride;
    tile.columns = panel_.columns;
    tile.is_first = block.first_tap == 0 && block.first_k == 0;
    tile.is_last = block.first_tap + block.taps == layout_.taps &&
                   block.first_k + block.depth == layout_.depth;
    tile.bias = epilogue.bias ? epilogue.bias + bias_offset_ : nullptr;
    tile.min = epilogue.min;
    tile.max = epilogue.max;
    // Weights usually come from main memory. The tiles share the fetching of the next block's.
    tile.prefetch = reinterpret_cast<const char*>(tile.b + length * panel_.width);
    tile.prefetch_step = CeilDiv(panel_.width * sizeof(float), tiles);

    std::optional<PixelCursor> cursor;
    if (gemm_.window) cursor.emplace(gemm_, a_, first_row_);
    const int64_t short_rows = rows_ / tiles, tall_tiles = rows_ % tiles;
    for (int64_t index = 0, row = first_row_; index < tiles; ++index) {
      const int64_t rows = short_rows + (index < tall_tiles);
      tile.taps = block.taps;
      tile.depth = block.depth;
      if (cursor) {
        GatherPixels(*cursor, block, rows, addresses, tile);
      } else {
        for (int64_t i = 0; i < rows; ++i)
          addresses[i] = a_ + (row + i) * gemm_.a_stride + block.first_k;
      }
      const int64_t at = c_offset_ + row * gemm_.c_stride;
      tile.c = gemm_.c + at;
      tile.residual = epilogue.residual ? epilogue.residual + at : nullptr;
      kernels.gemm[vectors - 1][rows - 1](tile);
      for (int64_t i = 0; tile.is_last && epilogue.activation && i < rows; ++i) {
        epilogue.activation(tile.c + i * tile.c_stride, tile.c + i * tile.c_stride, tile.columns);
      }
      tile.prefetch += length * tile.prefetch_step;
      row += rows;
    }
  }

  void GatherPixels(PixelCursor& cursor, const Block& block, int64_t rows, const float** addresses,
                    simd::GemmTile& tile) const {
    const WindowAxis& x = gemm_.window->x;
    int64_t per_line = x.taps;
    // Where a line of the window is one run in memory it serves as one deep tap. That matters for
    // first layers, whose taps are only three channels deep.
    if (block.taps == layout_.taps && block.depth == gemm_.a_stride && x.dilation == 1 &&
        cursor.StaysInside(rows)) {
      tile.taps = gemm_.window->z.taps * gemm_.window->y.taps;
      tile.depth *= x.taps;
      per_line = 1;
    }
    for (int64_t i = 0; i < rows; ++i) {
      cursor.Gather(addresses + i, block.first_tap, tile.taps, per_line);
      if (block.first_k > 0 && addresses[i] != kZeros) addresses[i] += block.first_k;
    }
  }

  const Gemm& gemm_;
  const PackedLayout& layout_;
  const PackedLayout::Panel panel_;
  const float* const a_;
  const int64_t c_offset_;
  const int64_t bias_offset_;
  const int64_t first_row_;
  const int64_t rows_;
};

int64_t CountBands(const Gemm& gemm) {
  const PackedLayout& layout = gemm.layout;
  const int64_t products_per_row = std::max<int64_t>(layout.rows(), 1) * layout.PanelAt(0, 0).width;
  const int64_t fewest_rows =
      std::max<int64_t>(kMinTaskProducts / products_per_row, 2 * kMaxTileRows);
  const int64_t for_cache = CeilDiv(gemm.rows, std::max(kBandRows, fewest_rows));
  const int64_t for_threads =
      CeilDiv(kTasksPerThread * pterun_get_num_threads(), layout.batches * layout.panels());
  return std::max(for_cache, std::min(for_threads, gemm.rows / fewest_rows));
}

}  // namespace

[[gnu::noinline]] void Multiply(const Gemm& gemm) {
  const PackedLayout& layout = gemm.layout;
  if (gemm.rows == 0 || layout.columns == 0 || layout.batches == 0) return;
  const int64_t panels = layout.panels();
  const int64_t bands = CountBands(gemm);
  // A thread takes neighbouring tasks. Split the larger operand between the threads, so that each
  // reads its part once, and let them all reread the smaller.
  const bool split_weights = layout.columns * layout.taps > gemm.rows;
  ParallelFor(layout.batches * panels * bands, [&](int64_t index) {
    const int64_t batch = index / (panels * bands);
    index %= panels * bands;
    const int64_t panel = split_weights ? index / bands : index % panels;
    const int64_t band = split_weights ? index % bands : index / panels;
    const int64_t first_row = band * (gemm.rows / bands) + std::min(band, gemm.rows % bands);
    Task(gemm, batch, panel, first_row, gemm.rows / bands + (band < gemm.rows % bands)).Run();
  });
}

}  // namespace pterun
