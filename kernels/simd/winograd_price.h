// What Winograd's F(4 x 4, 3 x 3) costs, in multiplications for each pair of channels. Computed
// directly, an output pixel costs 9. The transforms' prices are measured.
#pragma once

#include <algorithm>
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

// For one point of one channel of a tile's input or output.
inline constexpr double kTransformPrice = 16;

// For one point of so many tiles, with the transforms of the weights.
inline double PriceOfProducts(double tiles) {
  if (AreFew(tiles)) return simd::Winograd::kFewTiles + 3;
  // The weights' transform waits for the L2 cache, which is half as quick beside narrower vectors.
  const double of_weights = simd::Active().lanes == 8 ? 12 : 6;
  return tiles + of_weights * std::ceil(tiles / kBandTiles);
}

struct Images {
  double count, height, width;  // Of the output.
  double inputs, outputs;       // Channels.
  double pieces = 1;            // Of 3 x 3 in the window.
};

// Over the time of a direct convolution in float32.
inline double RelativePrice(const Images& images) {
  const double tiles =
      images.count * std::ceil(images.height / kSide) * std::ceil(images.width / kSide);
  // Each piece's inputs are transformed apart, and a few take as long as a vector of them.
  const double waste = std::max(simd::Active().lanes / images.inputs, 1.0);
  const double of_pixels =
      tiles * kTransformPrice * (1 / (images.inputs * images.pieces) + waste / images.outputs);
  return kPoints * (of_pixels + PriceOfProducts(tiles)) /
         (9 * images.count * images.height * images.width);
}

}  // namespace pterun::winograd
