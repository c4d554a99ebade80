// One thread's share of attention.
#pragma once

#include "kernels/engines/attention_plan.h"

namespace pterun::attention_internal {

// Some neighbouring rows of a problem.
struct Band {
  const Attention& attention;
  const Plan& plan;
  Buffers buffers;
  int64_t problem;
  Range rows;
};

// Adds these keys to `partial`.
void Accumulate(const Band& band, Partial& partial, Range keys);

// Writes the output from the result over all the keys.
void Finish(const Band& band, Partial& whole);

}  // namespace pterun::attention_internal
