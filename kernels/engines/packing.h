#pragma once

#include "kernels/simd/kernels.h"
#include "runtime/support/dims.h"

namespace pterun {

// The layout of the right-hand side of `batches` products, each [taps * depth, columns].
//
// Columns are cut into panels as wide as a tile, and each panel is stored row after row, so a tile
// reads its weights in one forward stream. The last panel is padded with zeros to whole vectors.
class PackedLayout {
 public:
  PackedLayout(int64_t batches, int64_t taps, int64_t depth, int64_t columns);

  const int64_t batches;
  const int64_t taps;
  const int64_t depth;
  const int64_t columns;

  int64_t rows() const { return taps * depth; }
  int64_t panels() const { return CeilDiv(columns, panel_width_); }
  int64_t floats() const { return batches * rows() * padded_columns_; }

  struct Panel {
    int64_t first_column;
    int64_t columns;
    int64_t width;   // Columns and padding.
    int64_t offset;  // In floats.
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
  void Pack(float* packed, const Source& source) const;

 private:
  int64_t padded_columns_;
  int64_t panel_width_;
};

}  // namespace pterun
