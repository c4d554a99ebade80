// The gated delta rule. Each token does
//   state = decay * state;  state += key (beta * (value - key state));  output = query state.
#pragma once

#include "runtime/support/tensor.h"

namespace pterun {

// All are dense float32, and the caller checks that the shapes agree. Runs of query heads share a
// head of keys and its state.
struct DeltaRule {
  Tensor query;   // [batch, query head, token, row]
  Tensor key;     // [batch, head, token, row]
  Tensor value;   // [batch, head, token, column]
  Tensor decay;   // Shaped like beta, or like the key.
  Tensor beta;    // [batch, head, token]
  Tensor state;   // [batch, head, row, column], which is updated.
  Tensor output;  // [batch, query head, token, column]
};

void ApplyDeltaRule(const DeltaRule& rule);

}  // namespace pterun
