#pragma once

#include "kernels/simd/kernels.h"
#include "runtime/support/dims.h"

namespace pterun {

using simd::Operands;
using simd::Word;

// What float32 numbers are multiplied as.
inline Operands FloatOperands(bool allows_bfloat16) {
  return allows_bfloat16 && simd::Active().has_bfloat16() ? Operands::kBfloat16
                                                          : Operands::kFloat32;
}

// The layout of the right-hand side of `batches` products, each [taps * depth, columns].
//
// Columns are cut into panels as wide as a tile, and each panel is stored row after row, so a tile
// reads its weights in one forward stream. The last panel is padded with zeros to whole vectors,
// and each tap to whole words.
class PackedLayout {
 public:
  PackedLayout(int64_t batches, int64_t taps, int64_t depth, int64_t columns,
               Operands operands = Operands::kFloat32);

  const int64_t batches;
  const int64_t taps;
  const int64_t depth;
  const int64_t columns;
  const Operands operands;
  const int64_t steps;  // Rows of words in a tap.

  int64_t rows() const { return taps * steps; }
  int64_t panels() const { return CeilDiv(columns, panel_width_); }
  int64_t padded_columns() const { return padded_columns_; }
  int64_t words() const { return batches * rows() * padded_columns_; }
  // What a tap reads of the left-hand side.
  int64_t input_words() const { return steps * simd::WordsPerStep(operands); }

  struct Panel {
    int64_t first_column;
    int64_t columns;
    int64_t width;   // Columns and padding.
    int64_t offset;  // In words.
  };
  Panel PanelAt(int64_t batch, int64_t index) const;

  // Where the unpacked elements are, in floats.
  struct Source {
    const float* data;
    int64_t batch_stride;
    int64_t tap_stride;
    int64_t depth_stride;
    int64_t column_stride;
  };
  // For floating-point weights.
  void Pack(float* packed, const Source& source) const;

 private:
  int64_t padded_columns_;
  int64_t panel_width_;
};

}  // namespace pterun
