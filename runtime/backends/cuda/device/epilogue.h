#pragma once

#include <math.h>

#include "runtime/backends/cuda/device/kernel.h"

namespace pterun::cuda {

enum class Activation : int32_t { kNone, kGelu, kGeluTanh, kSilu, kCount };

// What is done to a product's finished sums, in this order. Each pointer may be null.
struct Epilogue {
  float alpha = 1;
  const float* factors = nullptr;   // One for each channel, in place of alpha.
  const float* bias = nullptr;      // One for each channel.
  float beta = 1;                   // Multiplies the residual.
  const float* residual = nullptr;  // Laid out like the result.
  float min = -INFINITY;
  float max = INFINITY;
  Activation activation = Activation::kNone;
};

}  // namespace pterun::cuda
