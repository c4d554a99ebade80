// Random tensors. Each call takes a range of its session's stream of numbers.
// They are not PyTorch's numbers, and not fit for cryptography.

#include <cmath>
#include <numbers>

#include "kernels/core/operator.h"
#include "kernels/engines/elementwise.h"
#include "runtime/support/parallel.h"

namespace pterun {
namespace {

// SplitMix64, which reaches any position directly, so that threads can share the work.
class RandomRange {
 public:
  RandomRange(const Call& call, int64_t length) : start_(call.TakeRandom(length)) {}

  // A multiple of 2^-bits in [0, 1).
  double Uniform(int64_t position, int bits = 53) const {
    uint64_t x = (start_ + position) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return double((x ^ x >> 31) >> (64 - bits)) / double(uint64_t{1} << bits);
  }

 private:
  uint64_t start_;
};

// Gives element i of a dense tensor the value draw(i).
template <typename Draw>
void Fill(const Tensor& output, const Draw& draw) {
  constexpr int64_t kChunk = 256, kCost = 4;
  const Converter store = FindConverter(output.dtype, PTERUN_FLOAT64);
  ParallelRanges(Numel(output), kCost, [&](int64_t begin, int64_t end) {
    double chunk[kChunk];
    for (; begin < end; begin += kChunk) {
      const int64_t count = std::min(kChunk, end - begin);
      for (int64_t i = 0; i < count; ++i) chunk[i] = draw(begin + i);
      store(ElementAt(output, begin), 1, chunk, 1, count);
    }
  });
}

void PlanOutput(const Call& call) {
  call.SetOutput(call[0].dims());
  const Tensor& output = call.output();
  if (!IsFloating(output.dtype) && !IsComplex(output.dtype) && Numel(output) > 0) {
    Fail("is not defined for ", DTypeName(output.dtype));
  }
}

// The output, with a complex element as two floats.
Tensor Reals(const Tensor& output) {
  if (!IsComplex(output.dtype)) return output;
  return DenseTensor(output.data, PartDType(output.dtype), Dims{2 * Numel(output)});
}

void Uniform(Workspace& space) {
  const Call& call = space.call;
  if (space.is_planning()) return PlanOutput(call);
  const Tensor reals = Reals(call.output());
  // With more bits than the dtype holds, a number could round up to 1.
  const int bits = reals.dtype == PTERUN_BFLOAT16  ? 8
                   : reals.dtype == PTERUN_FLOAT16 ? 11
                   : reals.dtype == PTERUN_FLOAT32 ? 24
                                                   : 53;
  const RandomRange range(call, Numel(reals));
  Fill(reals, [&](int64_t i) { return range.Uniform(i, bits); });
}

// Box and Muller's transform. The two parts of a complex number share a variance of 1.
void Normal(Workspace& space) {
  const Call& call = space.call;
  if (space.is_planning()) return PlanOutput(call);
  const Tensor reals = Reals(call.output());
  const double variance = IsComplex(call.output().dtype) ? 0.5 : 1;
  const RandomRange range(call, 2 * Numel(reals));
  Fill(reals, [&](int64_t i) {
    return std::sqrt(-2 * variance * std::log(1 - range.Uniform(2 * i))) *
           std::cos(2 * std::numbers::pi * range.Uniform(2 * i + 1));
  });
}

// (input, probability, train?) -> (output, mask of what is kept)
void Dropout(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  const bool trains = call[2].is_none() || call[2].boolean();
  const double kept = trains ? 1 - call[1].number() : 1;

  if (space.is_planning()) {
    if (!(kept >= 0 && kept <= 1))
      Fail("the probability is ", call[1].number(), ", but must be from 0 to 1");
    call.SetOutput(input.dtype, Sizes(input), MemoryOrder(input));
    return call.SetOutput(Sizes(input), MemoryOrder(input), 1);
  }

  Tensor mask = call.output(1);
  const RandomRange range(call, Numel(mask));
  Fill(mask, [&](int64_t i) { return range.Uniform(i) < kept; });
  if (!trains || Numel(mask) == 0) return ConvertTensor(call.output(), input);

  constexpr auto kScale = []<typename T>(T x, T keep, const Parameters& scale) {
    return x * std::real(keep) * std::real(scale[0].as<T>());
  };
  ElementwiseKernel kernel{MapRows<2, kInexact, kScale>()};
  kernel.parameters[0].real = kept == 0 ? 0 : 1 / kept;
  const pterun_value mask_value{PTERUN_KIND_TENSOR, {.tensor = &mask}};
  RunElementwise(call.output(), std::array{call[0], Argument(&mask_value, 0)}, kernel);
}

constexpr Definition kOperators[] = {
    Declare<Dropout>("aten::native_dropout.out"),
    Declare<Uniform>("aten::rand.out"),
    Declare<Normal>("aten::randn.out"),
};

}  // namespace

OperatorFamily random_operators() { return kOperators; }

}  // namespace pterun
