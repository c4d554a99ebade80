// The transforms of Winograd's F(4, 4): 7 products for 4 pixels of a line under 4 taps.
#pragma once

#include "kernels/simd/kernels.h"

namespace pterun::simd {

struct SignalWinograd {
  static constexpr int64_t kSide = 4;  // Pixels of a tile, and taps of a piece of the window.
  static constexpr int kPoints = 7;
  static constexpr int64_t kMostTiles = 64;

  // Dense rows of `channels`, one for each tile. The points lie `stride` apart.
  struct Points {
    float* data;
    int64_t stride;
    int64_t tiles;
    int64_t channels;
  };

  // Pixel i is at offset + i * step, and is zero unless it lies from `begin` to `end`.
  struct Pixels {
    const float* data;
    int64_t offset;
    int64_t step;
    int64_t begin;
    int64_t end;
  };
  void (*input)(const Points&, const Pixels&);

  // One point of a piece that has from 1 to kSide taps. `count` is whole vectors.
  void (*weights)(float* to, int point, const float* taps, int64_t tap_count, int64_t tap_stride,
                  int64_t count);

  // Writes one row of pixels, of at most kMostTiles tiles. The sums' rows are whole vectors, of
  // which `columns` count. Gives a bit for each tile that must be computed in another way.
  uint64_t (*output)(const Winograd::Output&, const Points& sums, int64_t columns);
};

}  // namespace pterun::simd
