// Reductions and running sums over any strides. Floats are summed in double, so that the mean of
// equal elements is exact and no partial sum overflows.
#pragma once

#include "runtime/backends/cuda/device/strided.h"

namespace pterun::cuda {

// How a block's threads share its results. Neighbouring threads should read neighbouring elements.
struct Teams {
  int32_t lanes;            // The threads of one result: a power of two.
  int32_t are_interleaved;  // Whether neighbouring threads have different results.
};

// What a reduction computes, and its outputs.
enum class Fold : int32_t {
  kSum,
  kMean,
  kProduct,
  kAny,
  kAll,
  kMax,       // The first NaN or else the first of the greatest, and its position.
  kMin,       // Likewise.
  kVariance,  // And the mean.
  // For a norm: 1 / sqrt(variance + epsilon), the mean, and what rounding took from the mean.
  kNorm,
  kBatchNorm,  // The same, but the first is 0 in place of infinity.
};

// Room for what any of them has found in some of the elements.
struct alignas(16) FoldState {
  uint64_t words[2];
};

struct ReductionArguments {
  const void* input;
  void* outputs[3];  // Any may be null.
  // A first launch with several parts fills these, as [results, parts], and a second joins them.
  FoldState* partials;
  int32_t parts;
  int32_t joins_parts;
  Fold fold;
  Teams teams;
  double parameter;     // The variance's correction, or the norm's epsilon.
  Strided<2> results;   // In the input, and in the outputs.
  Strided<1> elements;  // Of one result.
};

inline constexpr int kReductionThreads = 256;

// The grid is {blocks of results, parts}.
PTERUN_DECLARE_KERNEL(TotalFloats, ReductionArguments, kReductionThreads);
PTERUN_DECLARE_KERNEL(TotalIntegers, ReductionArguments, kReductionThreads);
PTERUN_DECLARE_KERNEL(TestTruth, ReductionArguments, kReductionThreads);
PTERUN_DECLARE_KERNEL(FindExtremeFloat, ReductionArguments, kReductionThreads);
PTERUN_DECLARE_KERNEL(FindExtremeInteger, ReductionArguments, kReductionThreads);
PTERUN_DECLARE_KERNEL(MeasureMoments, ReductionArguments, kReductionThreads);

struct RunningSumArguments {
  void* to;
  const void* from;
  int64_t length;
  int64_t to_step;
  int64_t from_step;
  Teams teams;
  Strided<2> lines;  // To, and from.
};
PTERUN_DECLARE_KERNEL(AccumulateFloats, RunningSumArguments, kReductionThreads);
PTERUN_DECLARE_KERNEL(AccumulateIntegers, RunningSumArguments, kReductionThreads);

}  // namespace pterun::cuda
