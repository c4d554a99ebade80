// The innermost part of a matrix product.
#pragma once

#include <cstdint>
#include <span>

namespace pterun::simd {

inline constexpr int kMaxTileRows = 8;
// So few rows go as fast as their weights can be read.
inline constexpr int kFewTileRows = 4;
inline constexpr int kMaxStackedTiles = 4;
inline constexpr int kMaxTileVectors = 4;
inline constexpr int kMaxPanelWidth = 64;
inline constexpr int kPackedStepWords = 2;

// Both operands are read in 32-bit words. One holds a float32, or several narrower numbers that
// follow one another along the shared axis, the lowest bits first.
using Word [[gnu::may_alias]] = uint32_t;

// What A and B hold. Integers are signed. Byte i of a word of int4 holds numbers i and 4 + i.
//
// Where only B is in half precision, a vector of its words has the vector of one position along the
// shared axis, and then that of the next. Those tiles have at most kFewTileRows rows.
enum class Operands {
  kFloat32,
  kBfloat16,
  kFloat32ByFloat16,
  kFloat32ByBfloat16,
  kInt8,
  kInt8ByInt4,
  kFloat32ByInt8,
  kFloat32ByInt4,
  kCount,
};

// How many words of A go with one of B.
inline constexpr int kWordsPerStep[] = {1, 1, 2, 2, 1, 2, 4, 8};
constexpr int WordsPerStep(Operands operands) { return kWordsPerStep[int(operands)]; }

// What turns sums over integer weights into real numbers:
//   factor * row's scale * (the sum over blocks of scale * sum - row's zero point * column's total)
struct TileScales {
  const void* blocks;  // [blocks, panel's width]
  bool is_bfloat16;
  int64_t block_depth;  // In steps. With more than one tap there is one block.
  const float* totals;  // Each column's sum of scaled weights.
  // One for each row. If they are null, every row has `zero_point` and a scale of 1.
  const float* row_scales = nullptr;
  const float* row_zero_points = nullptr;
  float zero_point = 0;
  float factor = 1;

  // For a tile whose first column and first scale lie so much further on.
  TileScales From(int64_t column, int64_t scale) const {
    TileScales part = *this;
    part.blocks = static_cast<const char*>(blocks) + scale * (is_bfloat16 ? 2 : 4);
    part.totals += column;
    return part;
  }
};

// A few rows of C by one panel of columns: C = A B, over a part of the shared axis.
struct GemmTile {
  // A is gathered: `taps` runs of `depth` steps for each row, at a[tap * kMaxTileRows + row].
  // Both counts are at least 1.
  const Word* const* a;
  int64_t taps;
  int64_t depth;
  // taps * depth rows of whole vectors.
  const Word* b;
  float* c;
  int64_t c_stride;
  int64_t columns;

  // Later parts add their sums to C.
  bool is_first;
  // The last part then multiplies by the factors, adds the bias and the residual, and clamps. Each
  // of the three may be null. Integer weights take no factors, and add the bias in the first part.
  bool is_last;
  const float* factors;
  const float* bias;
  const float* residual;  // Laid out like C.
  float min;
  float max;

  // Weights that are needed next. One address is prefetched for each step of the shared axis.
  const char* prefetch;
  int64_t prefetch_step;

  // For integer weights. If `rounded` is set, the last part writes there and not to C; the bounds
  // must then lie within int8.
  TileScales scales;
  // If set, a tile of one vector reads B and its scales out of a panel of this width.
  int64_t panel_width;
  int8_t* rounded;
  int64_t rounded_stride;
};

// Asks for the lines of C and of the residual from offset `at` on, so that they arrive while a tile
// sums.
[[gnu::always_inline]] inline void PrefetchResult(const GemmTile& tile, int64_t at, int64_t rows,
                                                  int64_t columns) {
  constexpr int64_t kLineFloats = 16;
  for (int64_t row = 0; row < rows; ++row, at += tile.c_stride) {
    for (int64_t i = 0; i < columns; i += kLineFloats) {
      if (tile.is_first) __builtin_prefetch(tile.c + at + i, 1);
      if (tile.is_last && tile.residual) __builtin_prefetch(tile.residual + at + i, 0, 2);
    }
  }
}

// Many tiles of one tap in one call, since calling a shallow tile costs a good part of its time.
// The rows of A lie evenly apart, and the panels have the same whole vectors of columns. In int8
// the result is rounded, in one part and one block, and has a bias.
struct TileGrid {
  const GemmTile& corner;  // All but its A counts.
  const Word* a;
  int64_t a_stride;
  int64_t rows;
  int64_t panels = 1;
  // These two are between panels. Each tile's prefetching goes on from that of the one above it.
  int64_t b_stride = 0;
  int64_t prefetch_stride = 0;
  bool prefetches_result = false;
  Word* packed = nullptr;  // Room for Tiles::pack_rows, if there is one.
  int64_t packed_stride = 0;
};

inline constexpr int kMaxLinePixels = 14;

// Neighbouring pixels of a convolution, for one vector of outputs. The tile's `taps` are
// the window's lines, and it has a `panel_width` and no A. In int8 it has a bias and is rounded,
// and with fewer than 16 lanes its columns fill them.
struct ConvolvedLine {
  GemmTile tile;
  // For each of those lines, pixels with their padding. After them lie the inputs of
  // kMaxLinePixels / 2 - 1 more outputs.
  const Word* input;
  int64_t input_stride;
  int64_t pixel_stride;
  int64_t step_stride;  // Along the shared axis.
  int64_t pixels;
};

struct LineConvolvers {
  void (*convolve[3][2])(const ConvolvedLine&);  // By taps along the line / 2 - 1, and stride - 1.
};

struct StackedTile {
  GemmTile tile;
  int rows;
};

struct Tiles {
  using Multiply = void (*)(const GemmTile&);

  // A grid has only the tallest tiles, and those that are one row shorter.
  bool HasGrid(int64_t vectors, int64_t all_rows) const {
    const int64_t tallest = rows[vectors - 1];
    return multiply_grid && (all_rows + tallest - 1) / tallest * (tallest - 1) <= all_rows;
  }

  int rows[kMaxTileVectors];                         // The tallest, by vectors - 1.
  Multiply multiply[kMaxTileVectors][kMaxTileRows];  // By vectors - 1 and rows - 1.
  void (*multiply_grid)(const TileGrid&);            // Null but for float32 and int8.
  // Null unless tiles of more than kFewTileRows rows read A in a form of their own. That has one
  // tap, and kPackedStepWords for each step. The rows are written `stride` words apart.
  void (*pack_rows)(Word* to, int64_t stride, const GemmTile& tile, int64_t rows);
  // For int8 alone: a tile of a few columns, in one block, with vectors along the shared axis. B
  // has each column's words together, and A is never packed.
  void (*multiply_columns)(const GemmTile&, int rows);
  // Null but for float32, and for int8 with dot products of bytes.
  LineConvolvers lines;
  // Null unless the CPU has a matrix unit. The tiles have the same weights, in one block.
  void (*multiply_stack)(std::span<const StackedTile>, int vectors);
};

}  // namespace pterun::simd
