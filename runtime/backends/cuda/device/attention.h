// softmax(scale Q K^T + mask) V in float32. See ../engines/attention.h.
//
// A block takes some queries of one head, a panel of the values' columns, and one split of the
// keys. The splits take runs of keys in turn, so that they share a causal or half-empty row evenly.
#pragma once

#include "runtime/backends/cuda/device/strided.h"

namespace pterun::cuda {

struct AttentionOperand {
  float* data;
  int64_t row_stride;
  int64_t column_stride;
  int32_t columns;
  int32_t has_quads;  // Whether each row is a whole number of aligned float4.
  Strided<1> heads;
};

// How far a softmax has come: the sum is of exp(score - highest).
struct SoftmaxProgress {
  float highest;
  float sum;
};

struct AttentionArguments {
  // With several splits, as [heads, queries, splits] and [heads, queries, splits, columns].
  SoftmaxProgress* split_progress;
  float* split_results;
  int32_t splits;

  int32_t heads;
  int32_t queries;
  int32_t keys;
  int32_t first_limit;  // Query i sees min(first_limit + i, keys) keys.
  int32_t panels;
  int32_t lanes;  // That share a key in AttendAlone: 8, 16 or 32. Each has four columns of a panel.
  int32_t zero_if_hidden;
  int32_t mask_fills;
  float query_scale;
  float score_scale;

  AttentionOperand query, key, value, output;
  AttentionOperand mask;  // Its data may be null.
};

namespace attention {

inline constexpr int kTile = 64;  // Keys, and columns.
inline constexpr int kTallBand = 64, kShortBand = 16;
inline constexpr int kKeysAtOnce = 8;  // For each group of lanes in AttendAlone.

}  // namespace attention

// The grid is {bands of queries * heads * panels, splits}. A band of the last is one query.
PTERUN_DECLARE_KERNEL(AttendTallBands, AttentionArguments, 128);
PTERUN_DECLARE_KERNEL(AttendShortBands, AttentionArguments, 128);
PTERUN_DECLARE_KERNEL(AttendAlone, AttentionArguments, 256);
// A thread for each element of the output.
PTERUN_DECLARE_KERNEL(JoinAttentionSplits, AttentionArguments, 128);

}  // namespace pterun::cuda
