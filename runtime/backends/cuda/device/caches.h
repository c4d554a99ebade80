// Caches of keys and values, as [batch, token, head, channel].
#pragma once

#include "runtime/backends/cuda/device/strided.h"

namespace pterun::cuda {

struct CacheUpdateArguments {
  void* cache;
  const void* entries;
  const int64_t* positions;  // [batch, tokens]
  Fault* fault;
  int64_t tokens;
  int64_t capacity;
  int64_t position_stride;  // Of the cache.
  int32_t element_bytes;
  Strided<2> starts;  // The batch's start in the cache, and the entry.
  Strided<2> entry;   // The elements of one, in the same two.
};
// A block for each entry. Of those with one position the last wins, and if any position is out of
// range nothing is written.
PTERUN_DECLARE_KERNEL(UpdateCacheAtPositions, CacheUpdateArguments, 256);

struct TokenDequantizationArguments {
  float* to;
  const int8_t* from;
  const int8_t* zero_points;
  const float* scales;
  Strided<4> layout;
};
PTERUN_DECLARE_KERNEL(DequantizeTokens, TokenDequantizationArguments, 256);

}  // namespace pterun::cuda
