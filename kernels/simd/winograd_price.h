// What Winograd's F(4 x 4, 3 x 3) costs, in multiplications for each pair of channels. Computed
// directly, an output pixel costs 9. The transforms' prices are measured.
#pragma once

#include <cmath>

#include "kernels/simd/kernels.h"

namespace pterun::winograd {

inline constexpr int64_t kSide = 4;     // Of a tile of output pixels.
inline constexpr int64_t kPoints = 36;  // Of a transformed tile.
// The tiles that share one transform of a panel of weights.
inline constexpr int64_t kBandTiles = 54;

// Whether the transformed weights need not go through memory.
inline bool AreFew(double tiles) {
  return tiles <= simd::Winograd::kFewTiles && simd::Active().winograd.multiply_few;
}

struct Images {
  double count, height, width;  // Of the output.
  double inputs, outputs;       // Channels.
};

// Over the time of a direct convolution in float32.
inline double RelativePrice(const Images& images) {
  const double tiles =
      images.count * std::ceil(images.height / kSide) * std::ceil(images.width / kSide);
  const double of_pixels = tiles * (16 / images.inputs + 16 / images.outputs);
  const double of_products =
      AreFew(tiles) ? simd::Winograd::kFewTiles + 3 : tiles + 6 * std::ceil(tiles / kBandTiles);
  return kPoints * (of_pixels + of_products) / (9 * images.count * images.height * images.width);
}

}  // namespace pterun::winograd
