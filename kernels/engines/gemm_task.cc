#include "kernels/engines/gemm_task.h"

#include <utility>

#include "kernels/engines/pixel_cursor.h"
#include "kernels/simd/cpu.h"
#include "kernels/simd/loops.h"

namespace pterun::gemm_internal {
namespace {

using simd::kMaxPanelWidth;
using simd::kMaxTileRows;

// A task goes a part of the shared axis at a time. A part of the strip stays in a quarter of the L2
// cache while the band's tiles take turns with it.
constexpr int64_t kPartTaps = 64;
constexpr int64_t kLineFloats = 16;
// A shallower tile would only wait for its result's lines twice.
constexpr int64_t kStepsToPrefetchIn = 32;

// A band with several parts has room here for its sums.
constexpr int64_t kBandFloats = kBandRows * kMaxPanelWidth;
static_assert(kMinTaskProducts / kPartTaps <= kBandFloats);

// A tile's packed rows stay in the L1 cache.
constexpr int64_t kPackedSteps = 384;
constexpr int64_t kPackedStride = kPackedSteps * simd::kPackedStepWords + kLineFloats;
static_assert(kLineFloats / 4 * kPartSteps <= kMaxTileRows * kPackedStride);  // For IsThin().

// A matrix unit takes 16 rows and 16 steps at a time, and a while to start. The choice depends on
// the whole product's shape alone, since it changes how bfloat16 rounds.
bool SuitsStacks(const Gemm& gemm) {
  constexpr int64_t kFewest = 16;
  return simd::Active().For(gemm.layout.operands).multiply_stack && gemm.rows >= kFewest &&
         gemm.layout.rows() >= kFewest && !(gemm.quantized && gemm.quantized->blocks > 1);
}

// Whether the columns would leave most lanes idle, and the depth pays for summing across them.
bool IsThin(const Gemm& gemm) {
  const PackedLayout& layout = gemm.layout;
  const int64_t lanes = simd::Active().lanes;
  return layout.operands == Operands::kInt8 && gemm.quantized->blocks == 1 &&
         4 * layout.columns <= lanes && layout.steps >= lanes &&
         layout.rows() >= 16 * layout.columns;
}

// Whether the rows of A and C are too many to be in the cache already.
bool IsTall(const Gemm& gemm) {
  const int64_t row_bytes = (gemm.layout.steps + gemm.layout.columns) * sizeof(Word);
  return gemm.rows > 2 * kBandRows && gemm.rows * row_bytes > simd::CoreCacheBytes() / 2;
}

// The share of an axis's taps that lie inside the input, if its first and last outputs are typical
// of those at its ends.
double ShareInside(const WindowAxis& axis) {
  const int64_t at_ends =
      std::min(axis.output, 2 * CeilDiv(std::max<int64_t>(axis.padding, 0), axis.stride));
  const int64_t beside = 2 * axis.taps - axis.Inside(0).count - axis.Inside(axis.output - 1).count;
  return 1 - double(at_ends) * double(beside) / (2.0 * double(axis.output) * double(axis.taps));
}

// Whether so many taps lie beside the image that tiles had better leave them out, as under a wide
// dilation. For integers the padding is not zero.
bool SkipsPadding(const Gemm& gemm) {
  constexpr int64_t kFewestSteps = 16;
  if (!gemm.window || gemm.quantized || gemm.layout.steps < kFewestSteps) return false;
  const auto& [z, y, x] = *gemm.window;
  return ShareInside(z) * ShareInside(y) * ShareInside(x) < 0.85;
}

// Whole taps, or some steps of one.
struct Part {
  int64_t first_tap;
  int64_t taps;
  int64_t first_step;
  int64_t steps;
};

class Task {
 public:
  Task(const Gemm& gemm, const Word* padding, int64_t batch, Range panels, Range rows)
      : gemm_(gemm),
        layout_(gemm.layout),
        shapes_(simd::Active().For(layout_.operands)),
        is_tall_(IsTall(gemm)),
        is_thin_(IsThin(gemm)),
        skips_padding_(SkipsPadding(gemm) && !shapes_.pack_rows),
        padding_(padding),
        a_(static_cast<const Word*>(gemm.a) + batch * gemm.a_batch_stride),
        batch_(batch),
        panels_(panels),
        first_panel_(layout_.PanelAt(batch, panels.first)),
        columns_(std::min(panels.count * first_panel_.width,
                          layout_.columns - first_panel_.first_column)),
        first_row_(rows.first),
        rows_(rows.count) {}

  void Run() {
    RunParts();
    // Not after each tile, whose stores would still be on their way to the cache.
    if (gemm_.epilogue.activation.empty()) return;
    gemm_.epilogue.Activate(gemm_.c + OffsetOf(first_row_), columns_, rows_, gemm_.c_stride);
  }

 private:
  void RunParts() {
    const int64_t steps = layout_.steps, most = StepsOfAPart();
    if (steps <= most && layout_.taps == 1) return RunPart({0, 1, 0, steps});
    if (steps > most) {
      // A part is whole blocks, or lies within one.
      const int64_t block = has_blocks() ? gemm_.quantized->scales.block_depth : 1;
      const int64_t unit = block <= most ? block : 1, span = block <= most ? steps : block;
      const int64_t length = unit * CeilDiv(span / unit, CeilDiv(span / unit, most / unit));
      for (int64_t tap = 0; tap < layout_.taps; ++tap) {
        for (int64_t first = 0; first < steps; first += span) {
          for (int64_t k = 0; k < span; k += length) {
            RunPart({tap, 1, first + k, std::min(length, span - k)});
          }
        }
      }
    } else {
      int64_t taps = std::min(kPartTaps, most / steps);
      if (gemm_.window && gemm_.window->x.taps <= taps) taps -= taps % gemm_.window->x.taps;
      for (int64_t tap = 0; tap < layout_.taps; tap += taps) {
        RunPart({tap, std::min(taps, layout_.taps - tap), 0, steps});
      }
    }
  }

  // In C, of the strip's first column.
  int64_t OffsetOf(int64_t row) const {
    return batch_ * gemm_.c_batch_stride + row * gemm_.c_stride + first_panel_.first_column;
  }

  bool has_blocks() const { return gemm_.quantized && gemm_.quantized->blocks > 1; }

  int64_t StepsOfAPart() const {
    return std::min<int64_t>(simd::CoreCacheBytes() / 4 / (kMaxPanelWidth * sizeof(Word)),
                             shapes_.pack_rows || gemm_.gate.factors ? kPackedSteps : kPartSteps);
  }

  // Weights that stay in the cache need no fetching. The panels share that of the next band's rows.
  bool FetchesInput() const {
    return is_tall_ && !gemm_.window && first_row_ > 0 && first_row_ + rows_ < gemm_.rows &&
           gemm_.a_stride == layout_.steps &&
           layout_.words() * int64_t{sizeof(Word)} <= simd::CoreCacheBytes() * 5 / 8;
  }

  // In bytes, of the next band's rows.
  int64_t PanelsShareOfInput() const {
    return rows_ * gemm_.a_stride / layout_.panels() * sizeof(Word);
  }

  bool PrefetchesResult(const Part& part) const {
    return is_tall_ && part.taps * part.steps >= kStepsToPrefetchIn &&
           !(gemm_.quantized && gemm_.quantized->rounded);
  }

  // All but the rows, for one of the `tiles` that share a part of a panel.
  void PrepareTile(simd::GemmTile& tile, const Part& part, int64_t index, int64_t tiles) const {
    const PackedLayout::Panel panel = layout_.PanelAt(batch_, index);
    const Epilogue& epilogue = gemm_.epilogue;
    const int64_t length = part.taps * part.steps;
    const int64_t first_bias = batch_ * layout_.columns + panel.first_column;
    tile = {};
    tile.b = reinterpret_cast<const Word*>(gemm_.b) + panel.offset +
             (part.first_tap * layout_.steps + part.first_step) * panel.width;
    tile.c_stride = gemm_.c_stride;
    tile.columns = panel.columns;
    tile.is_first = part.first_tap == 0 && part.first_step == 0;
    tile.is_last =
        part.first_tap + part.taps == layout_.taps && part.first_step + part.steps == layout_.steps;
    tile.factors = epilogue.factors ? epilogue.factors + first_bias : nullptr;
    tile.bias = epilogue.bias ? epilogue.bias + first_bias : nullptr;
    tile.min = epilogue.min;
    tile.max = epilogue.max;
    // Weights usually come from main memory. The tiles share the fetching of the next part's, which
    // after the last are in the next strip.
    const int64_t skipped = tile.is_last ? (panels_.count - 1) * layout_.rows() : 0;
    tile.prefetch = reinterpret_cast<const char*>(tile.b + (length + skipped) * panel.width);
    tile.prefetch_step = CeilDiv(panel.width * sizeof(Word), tiles);
    if (FetchesInput()) {
      const int64_t share = PanelsShareOfInput();
      tile.prefetch =
          reinterpret_cast<const char*>(a_ + (first_row_ + rows_) * gemm_.a_stride) + index * share;
      tile.prefetch_step = CeilDiv(share, tiles * length);
    }
    if (gemm_.quantized) SetScales(tile, part, panel);
  }

  void RunPart(const Part& part) {
    if (SuitsGrids(part)) return RunGrids(part);
    if (!gemm_.window) return RunTiles(part, nullptr);
    PixelCursor cursor(*gemm_.window, a_, gemm_.a_stride, padding_, first_row_);
    RunTiles(part, &cursor);
  }

  bool SuitsGrids(const Part& part) const {
    const int64_t lanes = simd::Active().lanes, width = first_panel_.width;
    if (gemm_.window || layout_.taps > 1 || gemm_.gate.factors || columns_ % lanes != 0)
      return false;
    if (const Quantized* const quantized = gemm_.quantized) {
      const bool is_rounded_at_once =
          quantized->rounded && part.steps == layout_.steps && !has_blocks() && gemm_.epilogue.bias;
      if (!is_rounded_at_once || SuitsStacks(gemm_)) return false;
    }
    return shapes_.HasGrid(width / lanes, rows_) &&
           (columns_ % width == 0 || shapes_.HasGrid(columns_ % width / lanes, rows_));
  }

  // One for the whole panels, and one for a narrower panel after them.
  void RunGrids(const Part& part) {
    const int64_t width = first_panel_.width, b_stride = layout_.rows() * width;
    for (int64_t done = 0, count; done < panels_.count; done += count) {
      const int64_t left = columns_ - done * width;
      const int64_t vectors = std::min(left, width) / simd::Active().lanes;
      const int64_t tiles = CeilDiv(rows_, shapes_.rows[vectors - 1]);
      count = std::max<int64_t>(left / width, 1);
      simd::GemmTile& corner = strip_[0];
      PrepareTile(corner, part, panels_.first + done, tiles);
      SetResult(corner, first_row_, done * width);
      corner.depth = part.steps;
      shapes_.multiply_grid({.corner = corner,
                             .a = a_ + first_row_ * gemm_.a_stride + part.first_step,
                             .a_stride = gemm_.a_stride,
                             .rows = rows_,
                             .panels = count,
                             .b_stride = b_stride,
                             .prefetch_stride = FetchesInput() ? PanelsShareOfInput()
                                                               : b_stride * int64_t{sizeof(Word)},
                             .prefetches_result = PrefetchesResult(part),
                             .packed = packed_,
                             .packed_stride = kPackedStride});
    }
  }

  [[gnu::always_inline]] void RunTiles(const Part& part, PixelCursor* cursor) {
    const int64_t lanes = simd::Active().lanes;
    const bool stacks = panels_.count == 1 && !is_thin_ && SuitsStacks(gemm_);
    const int64_t tiles =
        CeilDiv(rows_, stacks ? kMaxTileRows : shapes_.rows[first_panel_.width / lanes - 1]);
    simd::GemmTile* const strip = strip_;
    int64_t vectors[kMaxStripPanels];
    for (int64_t i = 0; i < panels_.count; ++i) {
      PrepareTile(strip[i], part, panels_.first + i, tiles);
      vectors[i] = CeilDiv(strip[i].columns, lanes);
    }

    const Word* addresses[simd::kMaxStackedTiles][kPartTaps * kMaxTileRows];
    const auto lines = cursor ? DenseLines(part) : WindowAxis::TapRange{};
    const int64_t length = part.taps * part.steps;
    const bool prefetches_result = PrefetchesResult(part);
    if (is_thin_) TurnWeights(strip[0], length);
    const int64_t short_rows = rows_ / tiles, tall_tiles = rows_ % tiles;
    for (int64_t index = 0, row = first_row_; index < tiles; ++index) {
      const int64_t rows = short_rows + (index < tall_tiles);
      FindRows(strip[0], addresses[stacked_], part, {row, rows}, cursor, lines);
      const int64_t skipped = skips_padding_ && !stacks ? TrimPadding(strip[0], rows) : 0;
      for (int64_t i = 0; i < panels_.count && strip[0].taps > 0; ++i) {
        simd::GemmTile& tile = strip[i];
        const Word* const weights = std::exchange(tile.b, tile.b + skipped * vectors[i] * lanes);
        tile.a = strip[0].a, tile.taps = strip[0].taps, tile.depth = strip[0].depth;
        SetResult(tile, row, i * first_panel_.width);
        if (prefetches_result) simd::PrefetchResult(tile, 0, rows, tile.columns);
        if (stacks) {
          stack_[stacked_++] = {tile, int(rows)};
        } else if (is_thin_) {
          shapes_.multiply_columns(tile, int(rows));
        } else {
          shapes_.multiply[vectors[i] - 1][rows - 1](tile);
        }
        tile.b = weights;
        tile.prefetch += length * tile.prefetch_step;
      }
      row += rows;
      if (stacks && (stacked_ == simd::kMaxStackedTiles || index + 1 == tiles)) {
        shapes_.multiply_stack({stack_, std::exchange(stacked_, 0)}, int(vectors[0]));
      }
    }
  }

  // Takes the taps off both ends that are padding in every row, and gives the steps before the
  // rest. It may leave no tap, unless the tile has to begin or finish its result.
  int64_t TrimPadding(simd::GemmTile& tile, int64_t rows) const {
    const auto is_padding = [&](int64_t tap) {
      return std::count(tile.a + tap * kMaxTileRows, tile.a + tap * kMaxTileRows + rows,
                        padding_) == rows;
    };
    int64_t first = 0, end = tile.taps;
    while (end > 0 && is_padding(end - 1)) --end;
    while (first < end && is_padding(first)) ++first;
    if (end == 0 && (tile.is_first || tile.is_last)) end = tile.depth = 1;
    tile.a += first * kMaxTileRows;
    tile.taps = end - first;
    return first * tile.depth;
  }

  void TurnWeights(simd::GemmTile& tile, int64_t length) {
    const Word* const from = std::exchange(tile.b, packed_);
    for (int64_t column = 0; column < columns_; ++column) {
      for (int64_t k = 0; k < length; ++k) {
        packed_[column * length + k] = from[k * first_panel_.width + column];
      }
    }
  }

  // Sets the tile's A, with its taps and depth.
  void FindRows(simd::GemmTile& tile, const Word** addresses, const Part& part, Range rows,
                PixelCursor* cursor, WindowAxis::TapRange lines) {
    const int64_t first_word = part.first_step * simd::WordsPerStep(layout_.operands);
    tile.a = addresses;
    tile.taps = part.taps;
    tile.depth = part.steps;
    if (cursor) {
      GatherPixels(*cursor, part, lines, rows.count, addresses, tile);
      for (int64_t i = 0; first_word > 0 && i < rows.count; ++i) {
        if (addresses[i] != padding_) addresses[i] += first_word;
      }
    } else {
      SpaceRows(addresses, a_ + rows.first * gemm_.a_stride + first_word, gemm_.a_stride);
    }
    if (gemm_.gate.factors) return GateRows(addresses, part, rows);
    if (!shapes_.pack_rows || is_thin_ || rows.count <= simd::kFewTileRows) return;
    shapes_.pack_rows(packed_, kPackedStride, tile, rows.count);
    SpaceRows(addresses, packed_, kPackedStride);
    tile.depth *= std::exchange(tile.taps, 1);
  }

  void GateRows(const Word** addresses, const Part& part, Range rows) {
    const Gate& gate = gemm_.gate;
    for (int64_t done = 0, count; done < rows.count; done += count) {
      const int64_t row = rows.first + done, run = row / gate.rows;
      count = std::min(rows.count - done, (run + 1) * gate.rows - row);
      simd::ActiveLoops().multiply_rows(
          reinterpret_cast<float*>(packed_) + done * kPackedStride, kPackedStride,
          {reinterpret_cast<const float*>(addresses[done]), count, part.steps, gemm_.a_stride},
          gate.factors + run * layout_.steps + part.first_step);
    }
    SpaceRows(addresses, packed_, kPackedStride);
  }

  // A fixed count takes less time than the tile's own.
  static void SpaceRows(const Word** addresses, const Word* first, int64_t stride) {
#pragma GCC unroll 8
    for (int i = 0; i < kMaxTileRows; ++i) {
      addresses[i] = reinterpret_cast<const Word*>(uintptr_t(first) + i * stride * sizeof(Word));
    }
  }

  void SetScales(simd::GemmTile& tile, const Part& part, const PackedLayout::Panel& panel) const {
    const Quantized& quantized = *gemm_.quantized;
    const int64_t column = batch_ * layout_.padded_columns() + panel.first_column;
    const int64_t block = has_blocks() ? part.first_step / quantized.scales.block_depth : 0;
    tile.scales = quantized.scales.From(column, column * quantized.blocks + block * panel.width);
    if (!has_blocks()) tile.scales.block_depth = kPartSteps;
  }

  // The column counts from the strip's first.
  void SetResult(simd::GemmTile& tile, int64_t row, int64_t column) {
    const int64_t at = OffsetOf(row) + column;
    const Quantized* const quantized = gemm_.quantized;
    if (quantized && quantized->scales.row_scales) {
      tile.scales.row_scales = quantized->scales.row_scales + row;
      tile.scales.row_zero_points = quantized->scales.row_zero_points + row;
    }
    if (quantized && quantized->rounded) {
      tile.rounded = quantized->rounded + at;
      tile.rounded_stride = gemm_.c_stride;
      tile.c_stride = panels_.count * first_panel_.width;
      if (!tile.is_first || !tile.is_last) {
        tile.c = sums_ + (row - first_row_) * tile.c_stride + column;
      }
    } else {
      tile.c = gemm_.c + at;
      tile.residual = gemm_.epilogue.residual ? gemm_.epilogue.residual + at : nullptr;
    }
  }

  // Where a line of the window is one run in memory it serves as one deep tap. That matters for
  // first layers, whose taps are only three channels deep. Gives no lines if the part has none
  // such.
  WindowAxis::TapRange DenseLines(const Part& part) const {
    const WindowAxis& x = gemm_.window->x;
    const bool are_dense = part.first_tap % x.taps == 0 && part.taps % x.taps == 0 &&
                           part.steps == gemm_.a_stride && x.dilation == 1;
    return {part.first_tap / x.taps, are_dense ? part.taps / x.taps : 0};
  }

  void GatherPixels(PixelCursor& cursor, const Part& part, WindowAxis::TapRange lines, int64_t rows,
                    const Word** addresses, simd::GemmTile& tile) const {
    const WindowAxis& x = gemm_.window->x;
    if (lines.count > 0 && cursor.HasWholeLines(rows)) {
      tile.taps = lines.count;
      tile.depth *= x.taps;
      return cursor.Gather(addresses, rows, lines.first, lines.count, 1);
    }
    // So does a piece of a line that is too long for one part, as a filter bank's is.
    if (x.taps > kPartTaps && part.first_tap % x.taps + part.taps <= x.taps &&
        part.steps == gemm_.a_stride && x.dilation == 1 && cursor.HasWholeLines(rows)) {
      tile.depth *= std::exchange(tile.taps, 1);
    }
    cursor.Gather(addresses, rows, part.first_tap, tile.taps, x.taps);
  }

  const Gemm& gemm_;
  const PackedLayout& layout_;
  const simd::Tiles& shapes_;
  const bool is_tall_;
  const bool is_thin_;
  const bool skips_padding_;
  const Word* const padding_;
  const Word* const a_;
  const int64_t batch_;
  const Range panels_;
  const PackedLayout::Panel first_panel_;
  const int64_t columns_;
  const int64_t first_row_;
  const int64_t rows_;
  float sums_[kBandFloats];  // Between parts, for a result that is rounded.
  alignas(64) Word packed_[kMaxTileRows * kPackedStride];  // Or a thin part of B.
  size_t stacked_ = 0;
  // In unions, so that they are not initialized.
  union {
    simd::GemmTile strip_[kMaxStripPanels];
  };
  union {
    simd::StackedTile stack_[simd::kMaxStackedTiles];
  };
};

}  // namespace

void RunTask(const Gemm& gemm, const Word* padding, int64_t batch, Range panels, Range rows) {
  Task(gemm, padding, batch, panels, rows).Run();
}

}  // namespace pterun::gemm_internal
