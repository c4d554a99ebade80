// softmax(scale Q K^T + mask) V, a block of keys at a time, so that no matrix of scores is whole.
#pragma once

#include <optional>

#include "kernels/engines/quantization.h"

namespace pterun {

// [batch, token, head, channel], with any strides and dtype.
struct AttentionOperand {
  Tensor values;
  // Of shape [batch, token, head, 1], in float32 and int8.
  std::optional<Quantization> quantization = std::nullopt;
};

// The caller checks that the shapes agree. Runs of query heads share a head of keys and values.
struct Attention {
  AttentionOperand query;
  AttentionOperand key;
  AttentionOperand value;
  Tensor output;
  float scale;
  // Later keys and values are not read.
  int64_t keys;
  // If set, query i sees the keys up to and including *causal_offset + i.
  std::optional<int64_t> causal_offset;
  // Null, or dense [queries, keys].
  const float* mask;
};

// Does not depend on the number of keys.
int64_t AttentionScratchBytes(const Tensor& query, int64_t key_heads);

// A query that sees no key gives NaN. The result does not depend on the number of threads.
void Attend(const Attention& attention, float* scratch);

}  // namespace pterun
