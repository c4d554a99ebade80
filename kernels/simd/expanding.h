// The inner loops of products whose weights are expanded a part at a time, and stay narrow in
// memory. Sums are float32, in rows of kMaxPanelWidth.
#pragma once

#include "kernels/simd/tiles.h"

namespace pterun::simd {

// Some steps of some whole vectors of a packed panel.
struct PanelPart {
  Operands operands;
  const Word* words;   // Of the panel's first step.
  const void* scales;  // Of its first block. Null for floating-point weights.
  bool scales_are_bfloat16;
  int64_t panel_width;
  int64_t block_steps;
  int64_t width;
  int64_t first_step;
  int64_t steps;
};

// The int4 kernels take the shared axis in groups of 32 numbers, which no block may cut.
inline constexpr int64_t kGroupSteps = 4;

// Rows of int8 by a part that ExpandingKernels::Int4::expand has written.
struct Int4Tile {
  const int8_t* a;
  int64_t a_stride;
  const Word* b;
  const float* scales;
  int64_t runs;
  int64_t run_groups;
  float* sums;  // Added to.

  // What is needed next. So many cache lines are fetched during each run.
  const char* prefetch;
  int64_t prefetch_lines;
};

// C = clamp(row's scale * (sum - row's zero point * column's total) + bias + residual)
struct SumsToFinish {
  const float* sums;
  int64_t rows;
  int64_t columns;
  const float* row_scales;  // If null, the sums are real numbers already.
  const float* row_zero_points;
  const float* totals;
  // These three may be null.
  const float* factors;
  const float* bias;
  const float* residual;
  int64_t residual_stride;
  float min;
  float max;
  float* c;  // May be the sums.
  int64_t c_stride;
};

struct ExpandingKernels {
  // Writes the real weights, as the rows of a panel of float32.
  void (*to_float32)(float* to, const PanelPart&);
  void (*finish)(const SumsToFinish&);

  struct Int4 {
    using Multiply = void (*)(const Int4Tile&);

    // Each input and its zero point must be this much higher. It wraps into an unsigned byte.
    float input_offset;
    // A run is the groups that are summed as integers, and then scaled. It has at most so many.
    int64_t most_run_groups;
    // Writes two words for each one, and a row of scales for each run.
    void (*expand)(Word* to, float* scales, const PanelPart&, int64_t run_groups);
    int rows[kMaxTileVectors];                         // The tallest, by vectors - 1.
    Multiply multiply[kMaxTileVectors][kMaxTileRows];  // By vectors - 1 and rows - 1.
    // Sets one row's sums over all of a panel's steps, straight from memory. By vectors - 1.
    void (*multiply_row[kMaxTileVectors])(float* sums, const int8_t* a, const PanelPart&,
                                          int64_t run_groups);
  } int4;
};

}  // namespace pterun::simd
