// softmax(scale Q K^T + mask) V, a tile of keys at a time, so that no matrix of scores is whole.
#pragma once

#include "runtime/backends/cuda/work.h"

namespace pterun::cuda {

// The tensors are float32, with any strides. The leading axes of each count as one of heads, and
// the caller has checked that the shapes agree.
//
// Past `keys` or the causal limit a key has no effect, whatever it holds. Under a mask of -inf or
// float32's lowest number it counts as the formula says, except that it may go unread if the query
// has an ordinary score for another key.
struct Attention {
  Tensor query;                               // [..., M, D]
  Tensor key;                                 // [..., N, D]
  Tensor value;                               // [..., N, E]
  Tensor output;                              // [..., M, E]
  std::optional<Tensor> mask = std::nullopt;  // [..., M, N]
  // Whether the mask takes a score's place where it is not 0, and is not added.
  bool mask_fills = false;
  float scale;
  // Whether a query whose scores are all -inf gives zeros, in place of NaN.
  bool zero_if_hidden = false;

  // These two may change from call to call, since the scratch memory does not depend on them.
  int64_t keys = key.sizes[key.rank - 2];
  // If set, query i sees the keys up to and including *causal_offset + i.
  std::optional<int64_t> causal_offset = std::nullopt;
};

void Attend(Work& work, const Attention& attention);

}  // namespace pterun::cuda
