// softmax(scale Q K^T + mask) V, a block of keys at a time, so that no matrix of scores is whole.
#pragma once

#include "kernels/core/workspace.h"
#include "kernels/engines/matrices.h"

namespace pterun {

// Each operand has a matrix for each head, and the caller checks that the shapes agree. Heads that
// share their keys and values say so with a stride of 0, and then read them together.
//
// A key is hidden from a query in one of two ways. Past `keys` or the causal limit it has no
// effect, whatever it holds. Under a mask of -inf or float32's lowest number it counts as the
// formula says, except that it may go unread if the query has an ordinary score for another key.
struct Attention {
  Matrices query;                               // [..., M, D]
  Matrices key;                                 // [..., N, D]
  Matrices value;                               // [..., N, E]
  Matrices output;                              // [..., M, E]
  std::optional<Matrices> mask = std::nullopt;  // [..., M, N], with float32 rows.
  // Whether the mask takes a score's place where it is not 0, and is not added.
  bool mask_fills = false;
  float scale;
  // Whether a query whose scores are all -inf gives zeros, in place of NaN.
  bool zero_if_hidden = false;
  // Whether the factors of both products may be rounded to bfloat16.
  bool allows_bfloat16 = false;

  // These two may change from call to call, since the scratch memory does not depend on them.
  int64_t keys = key.rows();
  // If set, query i sees the keys up to and including *causal_offset + i.
  std::optional<int64_t> causal_offset = std::nullopt;
};

// Takes scratch memory and, unless the workspace is planning, computes the output. The result does
// not depend on the number of threads.
void Attend(Workspace& space, const Attention& attention);

}  // namespace pterun
