#pragma once

#include "kernels/simd/chain.h"
#include "runtime/toolkit/call.h"

namespace pterun {

// The steps that an argument lists, checked to read only slots that hold something. None lists no
// steps.
class Chain {
 public:
  Chain(const Argument& numbers, int input_count);
  Chain(const Chain&) = delete;

  std::span<const chain::Step> steps() const { return {steps_, count_}; }

 private:
  union {  // Left uninitialized.
    chain::Step steps_[chain::kMaxSteps];
  };
  size_t count_ = 0;
};

}  // namespace pterun
